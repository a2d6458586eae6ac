import { NEVER } from 'rxjs';
import { Shutdown, WorkQueue } from 'rx-drain';
import { statusHandler } from '../../src/node/status-handler.js';
import { serve } from './helpers.js';

const answer = async (url: string, method = 'GET') => {
  const response = await fetch(url, { method });
  return [response.status, await response.text()];
};

describe('statusHandler', () => {
  it('measures the event loop only while someone asks, with one timer for all handlers', () => {
    jest.useFakeTimers();
    const intervals = jest.spyOn(globalThis, 'setInterval');
    try {
      const read = () => {
        const response = { writeHead: jest.fn(), end: jest.fn() };
        statusHandler(new Shutdown())(
          { method: 'GET', url: '/status' } as never,
          response as never,
        );
        return JSON.parse(response.end.mock.calls[0][0]).eventLoopDelayMs;
      };
      statusHandler(new Shutdown());
      expect(jest.getTimerCount()).toBe(0);
      expect(read()).toBeNull();
      expect(intervals.mock.results[0]?.value.hasRef()).toBe(false);
      jest.advanceTimersByTime(9_000);
      expect(read()).toBe(0);
      jest.advanceTimersByTime(9_000);
      expect(jest.getTimerCount()).toBe(1);
      jest.advanceTimersByTime(1_000);
      expect(jest.getTimerCount()).toBe(0);
    } finally {
      intervals.mockRestore();
      jest.useRealTimers();
    }
  });

  it('is ready until the request, and live throughout', async () => {
    const shutdown = new Shutdown();
    void shutdown.spawn('stuck', () => NEVER);
    const { url } = await serve(statusHandler(shutdown));
    expect(await answer(`${url}/ready?probe=1`)).toEqual([200, 'ready\n']);
    shutdown.request();
    expect(await answer(`${url}/ready`)).toEqual([503, 'draining\n']);
    expect(await answer(`${url}/live`)).toEqual([200, 'live\n']);
    shutdown.force();
    await shutdown.done;
    expect(await answer(`${url}/ready`, 'HEAD')).toEqual([503, '']);
    expect(await answer(`${url}/live`)).toEqual([200, 'live\n']);
  });

  it('is ready only while ready() says so, and never after the request', async () => {
    const shutdown = new Shutdown();
    void shutdown.spawn('stuck', () => NEVER);
    let isReady = false;
    const { url } = await serve(statusHandler(shutdown, { ready: () => isReady }));
    expect(await answer(`${url}/ready`)).toEqual([503, 'not ready\n']);
    expect(await answer(`${url}/live`)).toEqual([200, 'live\n']);
    isReady = true;
    expect(await answer(`${url}/ready`)).toEqual([200, 'ready\n']);
    isReady = false;
    expect(await answer(`${url}/ready`)).toEqual([503, 'not ready\n']);
    isReady = true;
    shutdown.request();
    expect(await answer(`${url}/ready`)).toEqual([503, 'draining\n']);
    shutdown.force();
  });

  it.each([
    ['throws', () => JSON.parse('{'), 'SyntaxError'],
    ['is async', async () => false, "ready's result must be a boolean"],
    ['rejects', () => Promise.reject(new Error('down')), "ready's result must be a boolean"],
    ['returns nothing', () => {}, "ready's result must be a boolean; got undefined"],
  ])('is not ready, and says why, if ready() %s', async (_, ready, cause) => {
    const { url } = await serve(statusHandler(new Shutdown(), { ready: ready as never }));
    expect(await answer(`${url}/ready`)).toEqual([503, expect.stringContaining(cause)]);
  });

  it('refuses a ready that is no function', () => {
    const make = (options) => () => statusHandler(new Shutdown(), options);
    expect(make({ ready: true })).toThrow('ready must be a function; got true.');
    expect(make(() => true)).toThrow('The options of statusHandler must be an object');
    expect(make({ isReady: () => true })).toThrow('Did you mean ready?');
  });

  it('serves the snapshot, uncached', async () => {
    const shutdown = new Shutdown();
    new WorkQueue({ capacity: 3, name: 'bestellungen-ü', shutdown });
    const response = await fetch(`${(await serve(statusHandler(shutdown))).url}/status`);
    expect(response.headers.get('content-type')).toBe('application/json');
    expect(response.headers.get('cache-control')).toBe('no-store');
    expect(await response.json()).toMatchObject(shutdown.snapshot());
  });

  it('shows a stall of the event loop', async () => {
    const { url } = await serve(statusHandler(new Shutdown()));
    const read = async () => (await (await fetch(`${url}/status`)).json()).eventLoopDelayMs;
    await read();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
    await new Promise((resolve) => setTimeout(resolve, 25));
    expect(await read()).toBeGreaterThanOrEqual(175);
  });

  it('refuses other paths and methods, and anything but a Shutdown', async () => {
    const { url } = await serve(statusHandler(new Shutdown()));
    expect(await answer(`${url}//`)).toEqual([404, expect.stringContaining('/status')]);
    expect(await answer(`${url}/ready`, 'POST')).toEqual([405, 'Use GET or HEAD.\n']);
    expect(() => statusHandler({} as never)).toThrow('shutdown must be a Shutdown');
  });
});
