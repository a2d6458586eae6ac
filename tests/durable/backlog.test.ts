import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { Shutdown } from 'rx-drain';
import { instrument } from 'rx-drain/otel';
import { NEVER } from 'rxjs';
import { view } from '../../src/cli/view';
import { range, until } from './helpers';
import { useFile } from './sqlite-world';

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

const file = useFile('libsql');

it("shows a store's backlog once, however many consumers it has, and follows it", async () => {
  const shutdown = new Shutdown({ graceMs: 0 });
  const reader = new Reader();
  instrument(shutdown, { meterProvider: new MeterProvider({ readers: [reader] }) });
  const queue = file.queue({ shutdown });
  await Promise.all(range(10).map((item) => queue.put(item, { delayMs: item > 6 ? 1e9 : 0 })));
  range(2).forEach(() => queue.consume(() => NEVER).subscribe({ error() {} }));
  const untilReady = (count) =>
    until(() => shutdown.snapshot().stages.every(({ stored }) => stored?.ready === count));
  const screen = (status) => view({ status, atMs: 0 }, undefined).map(({ text }) => text);

  await untilReady(3);
  await queue.put('one more');
  await untilReady(4);
  const status = shutdown.snapshot();
  for (const { stored } of status.stages) stored.ageMs = 7_000;
  const lines = screen(status);
  expect(lines.slice(lines.indexOf('Stored:') + 1).slice(0, 2)).toEqual([
    '  orders: 4 ready, 3 delayed, 4 claimed, 0 dead (7.0 s ago)',
    '',
  ]);
  const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
  const { dataPoints } = metrics.find(({ descriptor }) => descriptor.name.endsWith('store.items'));
  const byState = dataPoints.map((point) => [point.attributes['rx_drain.item.state'], point.value]);
  expect(Object.fromEntries(byState)).toEqual({ ready: 4, delayed: 3, claimed: 4, dead: 0 });
  shutdown.request();
  await shutdown.done;
});

it('adds up the backlogs of queues that share a label, and leaves no stale count', async () => {
  const shutdown = new Shutdown({ graceMs: 0 });
  const reader = new Reader();
  const meterProvider = new MeterProvider({ readers: [reader] });
  instrument(shutdown, { meterProvider, stageLabel: () => 'tenant' });
  for (const backlog of [1, 500]) {
    const queue = file.queue({ shutdown, name: `tenant-${backlog}` });
    await Promise.all(range(backlog + 2).map((item) => queue.put(item)));
    queue.consume(() => NEVER).subscribe({ error() {} });
  }
  async function ready() {
    const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
    const metric = metrics.find(({ descriptor }) => descriptor.name.endsWith('store.items'));
    return metric?.dataPoints.find(({ attributes }) => Object.values(attributes).includes('ready'))
      ?.value;
  }
  await until(() => shutdown.snapshot().stages.every(({ stored }) => stored?.claimed === 2));
  expect(await ready()).toBe(501);
  shutdown.request();
  await shutdown.done;
  expect(await ready()).toBe(0);
});
