import type { Child } from './process.js';

/** What holds on every version of Nest. `launch` starts compat/fixtures/nest.mjs. */
export function nestSuite(launch: (...args: string[]) => Child) {
  test.each([
    ['express', 'signal'],
    ['express', 'hooks-before'],
    ['express', 'failure'],
    ['express', 'testing'],
    ['fastify', 'hooks-after'],
    ['fastify', 'close'],
    ['fastify', 'testing'],
    ['context', 'hooks-before'],
    ['context', 'testing'],
  ])('%s, %s: one drain, and then the hooks once', async (platform, mode) => {
    const child = launch(platform, mode);
    const [, url] = await child.waitFor(/ready (.*)\n/);
    const progress = url && (await fetch(`${url}/progress`));
    const answer = url && fetch(`${url}/events`, { method: 'POST' });
    if (url) await child.waitFor(/asked/);
    const isClosed = mode === 'close' || mode === 'testing';
    const isSignalled = !isClosed && mode !== 'failure';
    if (isSignalled) child.process.kill('SIGTERM');
    else child.process.stdin.write('now');

    if (url) expect(await (await answer).text()).toBe('accepted');
    if (url) expect(await progress.text()).toContain('data: running');
    const { code, stdout, stderr } = await child.ended;
    expect(stdout.match(/^(saved|destroyed|shut down|went on).*/gm)).toEqual([
      `saved ${url ? 11 : 10}`,
      'destroyed',
      `shut down by ${isSignalled ? 'SIGTERM' : undefined}`,
      ...(isClosed ? ['went on'] : []),
    ]);
    expect([code, stderr]).toEqual([Number(mode === 'failure'), '']);
    expect(/Drain.*work failed.*gone/.test(stdout)).toBe(mode === 'failure');
  });
}
