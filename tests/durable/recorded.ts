import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from './helpers';

export const readRecorded = (name) => readFileSync(join(__dirname, 'fixtures', name), 'utf8');

const itemOf = (order) => ({ order, note: 'é🙂' });

/**
 * Checks that a queue gives back all that fixtures/scenario.mjs stored, and closes it.
 *
 * @param rabbit - It also holds a released item, and cannot list its dead letter.
 */
export async function expectWhole(queue, { delay = false, key = false, rabbit = false }) {
  const fresh = (id) => ({ id, item: itemOf(id), redelivered: false, attempt: 1 });
  const expected = [
    ...['ready', '1042', 'a:b%', 'meta'].map(fresh),
    { ...fresh('claimed'), redelivered: true },
    ...(key ? [fresh('keyed')] : []),
    ...(delay ? [{ ...fresh('retried'), redelivered: true, attempt: 2 }] : []),
    ...(rabbit ? [{ ...fresh('released'), redelivered: true }] : []),
  ];
  const { ready, delayed, claimed = 0, dead } = await queue.stats();
  expect([ready + delayed + claimed, dead]).toEqual([expected.length + Number(delay), 1]);
  if (!rabbit) {
    const body = JSON.stringify(itemOf('dead'));
    expect(await queue.deadLetters()).toMatchObject([
      { id: 'dead', body, reason: 'failed', error: 'Error: declined' },
    ]);
  }

  const seen = [];
  const handler = (item, { id, redelivered, attempt }) =>
    void seen.push({ id, item, redelivered, attempt });
  const options = { retry: { attempts: 3, requeue: delay } };
  const consumed = queue.consume(handler, options).forEach(() => {});
  await until(() => seen.length >= expected.length);
  expect(await queue.requeueDeadLetters()).toBe(1);
  await until(() => seen.length > expected.length);
  const left = { ready: 0, delayed: Number(delay), dead: 0 };
  expect(await queue.stats()).toMatchObject(left);
  await Promise.all([queue.close(), consumed]);

  expect(seen.pop()).toMatchObject({ id: 'dead', item: itemOf('dead'), attempt: 1 });
  expect(new Set(seen)).toEqual(new Set(expected));
  const orderOf = (ids) => seen.map(({ id }) => id).filter((id) => ids.includes(id));
  const inOrder = [['ready', '1042', 'a:b%', 'meta'], key ? ['claimed', 'keyed'] : []];
  expect(inOrder.map(orderOf)).toEqual(inOrder);
}
