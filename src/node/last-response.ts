import type { ServerResponse } from 'node:http';

/**
 * Makes a response say `Connection: close` if, when its head is written, `isLast` says so. A plain
 * `setHeader` would lose to a `keep-alive` that the application sets, as proxies do, and on Node 20
 * it makes `writeHead` drop repeated headers.
 */
export function closeIfLast(response: ServerResponse, isLast: () => boolean): void {
  const writeHead = response.writeHead.bind(response) as (...args: unknown[]) => ServerResponse;
  response.writeHead = (...args: unknown[]): ServerResponse => {
    if (response.headersSent || !isLast()) return writeHead(...args);
    response.shouldKeepAlive = false;
    if (keepsAlive('connection', response.getHeader('connection'))) {
      response.setHeader('Connection', 'close');
    }
    return writeHead(...args.map(closing));
  };
}

function keepsAlive(name: unknown, value: unknown): boolean {
  return /^connection$/i.test(String(name)) && /^keep-alive$/i.test(String(value));
}

/** `writeHead` takes its headers as an object, as a list of pairs, or as one flat list. */
function closing(argument: unknown): unknown {
  if (typeof argument !== 'object' || argument === null) return argument;
  if (Array.isArray(argument)) {
    if (Array.isArray(argument[0])) return argument.map(closing);
    return argument.map((value, at) => (keepsAlive(argument[at - 1], value) ? 'close' : value));
  }
  const headers = Object.entries(argument);
  return Object.fromEntries(
    headers.map(([name, value]) => [name, keepsAlive(name, value) ? 'close' : value]),
  );
}
