// The same tests for Jest and for Vitest.
import assert from 'node:assert';
import { sweepShutdown } from 'rx-drain/testing';
import { mistakes } from '.';
import { GRACE_MS, SIGNAL_AT_MS, type Mistake } from './mistake';
import { createWorld } from './world';

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

function sweep(mistake: Mistake, isMended: boolean, requireDrain?: true) {
  const { program, cleanupMs, signalAtMs = SIGNAL_AT_MS } = mistake;
  return sweepShutdown(
    (shutdown) => program(createWorld(shutdown.probe, sleep), isMended)(shutdown),
    { graceMs: GRACE_MS, cleanupMs, horizonMs: signalAtMs + 5, requireDrain },
  );
}

export function testSweeps(test: (name: string, body: () => Promise<void>) => void) {
  for (const [name, mistake] of Object.entries(mistakes)) {
    test(`the sweep fails, and says why, if ${name}`, () =>
      assert.rejects(sweep(mistake, false), {
        name: 'SweepError',
        message: mistake.hint,
      }));

    test(`it passes the twin of: ${name}`, () =>
      sweep(mistake, true, mistake.handsBack ? undefined : true));
  }
}
