import * as rx from 'rxjs';
import { boundedConcatMap, pull } from 'rx-drain';
import { record, taking, useFakeClock } from '../../marble-tests/helpers';
import { read } from '../package/blocks';
import { counted, useWarnings } from './helpers';
import { COUNT, classes, deprecated, others } from './rxjs-exports';

const clock = useFakeClock();
const warnings = useWarnings();
const stage = boundedConcatMap(taking(1), { capacity: 4, name: 'save' });

async function run(compose, kind, ms) {
  const source = counted(COUNT);
  const result = record(compose(pull(source[kind], { name: 'orders' })));
  await clock.tick(ms);
  result.unsubscribe();
  return { ...result, read: source.read };
}

test('every function that RxJS exports is classified, once', () => {
  const exported = Object.keys(rx).filter(
    (name) => /^[a-z]/.test(name) && typeof rx[name] === 'function',
  );
  const listed = [...Object.values(classes).flatMap(Object.keys), ...others, ...deprecated];
  expect(listed.sort()).toEqual(exported.sort());
});

test('the table in the docs is this list', () => {
  const rows = read('docs/pipelines.md')
    .split('| Class')[1]
    .match(/^\|.*`.*/gm);
  expect(rows.map((row) => row.match(/(?<=`)\w+(?=`)/g).sort())).toEqual(
    Object.values(classes).map((uses) => Object.keys(uses).sort()),
  );
});

describe.each(['items', 'pages'])('after a source of %s', (kind) => {
  test.each(Object.entries(classes.passing))('%s is paced', async (name, use) => {
    const { read, values, end } = await run((items$) => stage(use(items$)), kind, 30);
    expect(end).toBeUndefined();
    expect(values.length).toBeGreaterThan(25);
    expect(read / (name === 'bufferCount' ? 50 : 1)).toBeLessThanOrEqual(values.length + 16);
  });

  test.each(Object.entries(classes.refused))('%s is refused', async (_, [use, advice]) => {
    const { end } = await run((items$) => use(items$, stage), kind, 30);
    expect(end.message).toMatch(advice);
  });
});

test.each(Object.entries(classes.dropping))('%s goes on, with no warning', async (_, use) => {
  const { read, values, end = 'complete' } = await run((items$) => stage(use(items$)), 'pages', 30);
  expect(end).toBe('complete');
  expect(values.length > 0 || read >= 3_000).toBe(true);
});

test.each(Object.entries(classes.warned))('%s is warned of', async (_, use) => {
  await run((items$) => stage(use(items$)), 'pages', 30);
  expect(warnings.take()).toEqual([expect.stringMatching(/UNPACED_SOURCE.*"save".*"orders"/)]);
});

test.each(Object.entries(classes.unseen))('%s is not noticed, as the docs say', async (_, use) => {
  expect((await run((items$) => stage(use(items$)), 'pages', 30)).read).toBe(3_000);
});
