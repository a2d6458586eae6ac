// What stands in for a model's API. It limits requests and tokens, and answers 429 past either limit.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text as read } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Shutdown } from 'rx-drain';

/** What the API allows in any one second. */
export interface Limits {
  requests: number;
  tokens: number;
}

export const tokensOf = (text: string) => Math.ceil(text.length / 4);

const sum = (calls: { tokens: number }[]) => calls.reduce((all, { tokens }) => all + tokens, 0);

/** GET gives the limits, and POST gives a text's vector after `latencyMs`. Resolves with the URL. */
export async function startApi(latencyMs: number, limits: Limits, shutdown: Shutdown) {
  const calls: { at: number; tokens: number }[] = [];
  let refused = 0;

  function allows(text: string) {
    const call = { at: performance.now(), tokens: tokensOf(text) };
    const recent = [
      ...calls.slice(calls.findLastIndex(({ at }) => call.at - at >= 1_000) + 1),
      call,
    ];
    const isAllowed = recent.length <= limits.requests && sum(recent) <= limits.tokens;
    if (isAllowed) calls.push(call);
    else refused++;
    return isAllowed;
  }

  const server = createServer(async (request, response) => {
    if (request.method === 'GET') return response.end(JSON.stringify(limits));
    // A caller may hang up in the middle of its request.
    const text = await read(request).catch(() => '');
    if (!allows(text)) return response.writeHead(429, { 'retry-after': '1' }).end();
    await sleep(latencyMs);
    response.end(JSON.stringify([...createHash('md5').update(text).digest()]));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  shutdown.defer('api', () => {
    server.close().closeAllConnections();
    // The last call's tokens count for a second too.
    const seconds = ((calls.at(-1)?.at ?? 0) - (calls[0]?.at ?? 0)) / 1_000 + 1;
    const used = ((100 * sum(calls)) / (limits.tokens * seconds)).toFixed(1);
    console.log(`The API was called ${calls.length} times, and refused ${refused} more.`);
    console.log(`${used}% of its token limit was used.`);
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}
