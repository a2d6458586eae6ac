// The engine's in-process tests as one file, quickest first, so that each mutant loads it once.
// Most run in virtual time, and none is long: a test that takes long has hung.
import { setTimeout as sleep } from 'node:timers/promises';
import * as library from 'rx-drain';
import { useBackend } from '../durable/backend';
import { acknowledgement } from '../durable/conformance/acknowledgement';
import { batches } from '../durable/conformance/batches';
import { sqliteBackend } from '../durable/sqlite-backend';
import { judge } from '../programs/oracle.js';
import { generate as program } from '../programs/program.js';
import { generate } from '../schedules/generate.js';
import { play } from '../schedules/play.js';

jest.setTimeout(15_000);

// A real timer that a test left pending must fire before the next test installs fake ones.
afterEach(() => sleep(1));

describe.each([
  'tests/engine/parts/acknowledger',
  'tests/engine/parts/consumers',
  'tests/engine/parts/demand',
  'tests/engine/parts/ledger',
  'tests/engine/parts/time-slice',
  'marble-tests/drain',
  'tests/engine/edges',
  'tests/acknowledge/chain-ends',
  'tests/acknowledge/shared-work',
  'tests/defaults/held-items',
  'tests/observe/log',
  'tests/observe/spans',
  'tests/control/async-context',
  'tests/engine/options',
  'marble-tests/policies',
  'marble-tests/cookbook',
  'marble-tests/control',
  'tests/control/submit',
  'tests/control/faults',
  'tests/control/bound',
  'tests/control/combinations',
  'tests/control/complaints',
  'tests/engine/context',
  'tests/engine/timeout-timer',
  'tests/engine/chain-edges',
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
  'tests/observe/metrics',
  'tests/testing/programs',
  'tests/testing/importer',
  'tests/testing/shared-rate',
  'tests/durable/sqlite-features',
  'tests/engine/time-slice',
  'tests/engine/spent-slice',
  'tests/testing/accounting',
  'tests/testing/unfinished',
  'tests/engine/scale',
  'tests/testing/warnings',
  'tests/compose/rxjs-exports',
  'tests/acknowledge/property',
  'tests/queue/model',
])('%s', (file) => void jest.requireActual(`../../${file}.test`));

const hundreds = (count) => Array.from({ length: count }, (_, index) => index * 100);

test.each(hundreds(5))('programs from %d', async (first) => {
  for (let seed = first; seed < first + 100; seed++) {
    expect(await judge(library, program(seed))).toBeFalsy();
  }
});

test.each(hundreds(10))('schedules from %d', async (first) => {
  for (let seed = first; seed < first + 100; seed++) {
    expect(await play(library, generate(seed))).toEqual([]);
  }
});

// Only a store tells some of an acknowledger's outcomes apart.
describe('SQLite', () => {
  const backend = sqliteBackend('libsql');
  const world = useBackend(backend);
  for (const part of [batches, acknowledgement]) part(world, backend);
});
