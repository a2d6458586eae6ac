// What stands in for your own documents, and for a model's API.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Shutdown } from 'rx-drain';
import type { Document } from './stores.js';

/** 1,000 documents of five paragraphs. Ten bad ones have a paragraph too long for the index. */
export function sampleDocuments({ hasBad }: { hasBad: boolean }): Document[] {
  return Array.from({ length: 1_000 }, (_, number) => {
    const paragraphs = [0, 1, 2, 3, 4].map((place) => `Paragraph ${place} of document ${number}.`);
    if (hasBad && number % 100 === 50) paragraphs[2] = 'Too long. '.repeat(200);
    return { id: `document-${number}`, text: paragraphs.join('\n\n') };
  });
}

/** Answers any text with a vector, after `latencyMs`. Resolves with its URL. */
export async function startApi(latencyMs: number, shutdown: Shutdown): Promise<string> {
  let calls = 0;
  const server = createServer((request, response) => {
    calls++;
    const hash = createHash('md5');
    request.on('data', (bytes: Buffer) => hash.update(bytes));
    request.on('end', async () => {
      await sleep(latencyMs);
      response.end(JSON.stringify([...hash.digest()]));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  shutdown.defer('api', () => {
    server.close().closeAllConnections();
    console.log(`The API was called ${calls} times.`);
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}
