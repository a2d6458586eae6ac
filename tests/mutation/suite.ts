// The engine's in-process tests as one file, quickest first, so that each mutant loads it once.
// They all run in virtual time: a test that takes long has hung.
import { setTimeout as sleep } from 'node:timers/promises';
import * as library from 'rx-drain';
import { generate } from '../schedules/generate.js';
import { play } from '../schedules/play.js';

jest.setTimeout(15_000);

// A real timer that a test left pending must fire before the next test installs fake ones.
afterEach(() => sleep(1));

describe.each([
  'marble-tests/drain',
  'tests/observe/log',
  'tests/observe/spans',
  'tests/control/async-context',
  'tests/engine/options',
  'marble-tests/policies',
  'marble-tests/control',
  'tests/control/submit',
  'tests/control/faults',
  'tests/control/bound',
  'tests/control/combinations',
  'tests/control/complaints',
  'tests/engine/context',
  'tests/engine/finalize',
  'tests/engine/faulty-demand',
  'tests/engine/nested-abort',
  'tests/engine/found-by-schedules',
  'tests/engine/wall-clock',
  'tests/engine/dropped-clock',
  'tests/limits/rates',
  'tests/limits/groups',
  'tests/limits/batches',
  'tests/limits/breaker',
  'tests/acknowledge/with-ack',
  'tests/acknowledge/submit-and-checkpoint',
  'tests/defaults/stopping',
  'tests/defaults/stock-operators',
  'tests/defaults/no-options',
  'tests/defaults/finding-the-shutdown',
  'tests/engine/job-pacing',
  'tests/observe/idle',
  'tests/compose/binding',
  'tests/compose/sources',
  'tests/compose/warnings',
  'tests/compose/edges',
  'tests/shutdown/errors',
  'tests/shutdown/phases',
  'tests/shutdown/limits',
  'tests/engine/pull',
  'tests/engine/teardown',
  'tests/engine/late-work',
  'tests/queue/sending',
  'tests/shutdown/report',
  'tests/queue/consuming',
  'tests/engine/handlers',
  'marble-tests/operators',
  'tests/observe/snapshot',
  'tests/observe/warnings',
  'tests/observe/limits',
  'tests/shutdown/earlier-trouble',
  'marble-tests/lanes',
  'marble-tests/exits',
  'tests/engine/time-slice',
  'tests/testing/warnings',
  'tests/compose/rxjs-exports',
])('%s', (file) => void jest.requireActual(`../../${file}.test`));

// The seeds of `npm test`, a few at a time.
test.each(Array.from({ length: 30 }, (_, index) => index * 10))(
  'schedules from %d',
  async (first) => {
    for (let seed = first; seed < first + 10; seed++) {
      expect(await play(library, generate(seed))).toEqual([]);
    }
  },
);
