import { describe, expect, test } from '@jest/globals';
import { bundled } from './bundle.js';

const run = bundled('tests/node/fixtures/empty-loop.mts');

describe('when the event loop of a job with no main task runs empty', () => {
  test.each([
    ['a top-level await', 13, 'pool closed'],
    ['a task', 1, 'task work was aborted'],
    ['a handler', 1, 'stage save failed: Error: The event loop ran empty'],
    ['a handler that only the stop ends', 1, 'stage save failed: Error: The event loop ran empty'],
    ['a paused stage', 1, 'stage save failed: Error: The event loop ran empty'],
    ['a read in a task', 1, 'source rows failed: Error: The event loop ran empty'],
    ['a read in a top-level await', 1, 'source rows failed: Error: The event loop ran empty'],
  ])('%s is stuck, and the exit code is %i', async (what, expected, text) => {
    const { code, stdout } = await run(what).ended;
    expect(code).toBe(expected);
    expect(stdout).toContain(text);
  });

  test.each([
    'the report',
    'an idle consumer',
    'a batch that is not full',
    'a resource that leaks a timer',
  ])('%s does not keep it from exiting with 0', async (what) => {
    expect(await run(what).ended).toMatchObject({ code: 0, stderr: '' });
  });
});
