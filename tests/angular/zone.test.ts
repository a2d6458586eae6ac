import './load-zone.js';
import { isStable, manualWork, mount, startApp, turns } from './app.js';
import { describeStability } from './stability.js';
import { NgZone, provideZoneChangeDetection } from '@angular/core';
import { injectWorkQueue } from 'rx-drain/angular';
import { useStillClock } from '../engine/still-clock.js';

const { spend } = useStillClock();

describeStability(provideZoneChangeDetection);

async function start() {
  const { app, checks } = await startApp(provideZoneChangeDetection());
  const zone = app.injector.get(NgZone);
  const part = zone.run(() => mount(app, () => injectWorkQueue<string>({ capacity: 5 })));
  await turns();
  return { app, checks, zone, queue: part.it, destroy: part.destroy };
}

it('becomes stable with an idle queue that was made in the zone', async () => {
  const { app, zone, queue } = await start();
  zone.run(() => queue.consumeBatches(() => {}, { size: 5, lingerMs: 60_000 }).subscribe());
  expect(await isStable(app)).toBe(true);
});

it('keeps its timers out of the zone, and lets them cause no change detection', async () => {
  const { checks, zone, queue, destroy } = await start();
  const work = manualWork();
  zone.run(() => {
    queue.consume(work.handler, { timeoutMs: 60_000 }).subscribe();
    queue.offer('a');
  });
  // If the time slice has just ended, the item starts a turn later, which does check for changes.
  await work.started('a');
  await turns();
  zone.run(destroy);
  await turns();
  checks.count = 0;

  expect(zone.hasPendingMacrotasks).toBe(false);
  await turns();
  expect(checks.count).toBe(0);
  await work.finish('a');
});

it.each([
  ['inside', 'run', true],
  ['outside', 'runOutsideAngular', false],
] as const)('runs a retry that began %s the zone there too', async (_, enter, isInside) => {
  const { zone, queue } = await start();
  const zones: boolean[] = [];
  const note = () => zones.push(NgZone.isInAngularZone());
  const flaky = (item: string) => {
    if (note() === 1) throw new Error('busy');
    return [item];
  };
  zone[enter](() => {
    queue.consume(flaky, { retry: { attempts: 2, delayMs: 1 } }).subscribe(note);
    queue.offer('a');
  });
  await queue.join();
  expect(zones).toEqual([isInside, isInside, isInside]);
});

it('goes on in the zone after it has yielded to the event loop', async () => {
  const { zone, queue } = await start();
  const zones: boolean[] = [];
  const slow = () => {
    zones.push(NgZone.isInAngularZone());
    spend(20);
  };
  zone.run(() => {
    for (const item of 'abcde') queue.offer(item);
    queue.consume(slow).subscribe();
  });
  expect(zones.length).toBeLessThan(5);
  await queue.join();
  expect(zones).toEqual([true, true, true, true, true]);
});
