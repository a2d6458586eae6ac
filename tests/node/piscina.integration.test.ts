import { expect, test } from '@jest/globals';
import { Child } from './process.js';

const LOG_THREADS = `data:text/javascript,
  process.on('worker', (thread) => {
    const { threadId } = thread;
    thread.on('exit', () => console.log('thread ' + threadId + ' ended'));
  });`;

test("at the deadline, the handler's signal ends the thread", async () => {
  const preloads = ['--import', 'tsx', '--import', LOG_THREADS];
  const child = new Child([...preloads, 'examples/piscina/main.ts', '1e12,100']);
  const [, id] = await child.waitFor(
    /thread (\d+) counts the primes below 1000000000000/,
    'stderr',
  );
  await child.waitFor(/25 primes below 100/);
  const { code, stdout } = await child.stop();
  expect(stdout).toMatch(new RegExp(`thread ${id} ended[^]*pool closed`));
  expect(stdout).toContain('1e12: interrupted');
  expect(code).toBe(143);
});
