import { mount, provideZoneless, startApp, turns } from './app.js';
import { describeStability } from './stability.js';
import { injectWorkQueue } from 'rx-drain/angular';
import { useStillClock } from '../engine/still-clock.js';

useStillClock();

describeStability(provideZoneless);

it('causes no change detection while no template reads the stats', async () => {
  const { app, checks } = await startApp();
  const { it: queue } = mount(app, () => injectWorkQueue({ capacity: 5 }));
  queue.consumeBatches(() => {}, { size: 5, lingerMs: 5 }).subscribe();
  await turns();
  checks.count = 0;

  queue.offer('a');
  await queue.join();
  await turns();

  expect(checks.count).toBe(0);
});
