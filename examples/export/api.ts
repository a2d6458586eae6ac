// A stand-in for someone else's API, which drops a connection now and then.
//
//   node --import tsx examples/export/api.ts
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { readArguments } from '../support/arguments.js';

export interface Order {
  id: number;
  customerId: number;
  cents: number;
}

const PAGE_SIZE = 1_000;

/** Answers `?after=ID` with the next page, in order of id. An empty page is the end. */
export function serveOrders(rows: number, dropEvery = 25): RequestListener {
  let requests = 0;
  return (request, response) => {
    const after = Number(new URLSearchParams(request.url?.split('?')[1]).get('after'));
    const page: Order[] = [];
    for (let id = after + 1; id <= rows && page.length < PAGE_SIZE; id++) {
      page.push({ id, customerId: id % 997, cents: (id * 7_919) % 100_000 });
    }
    const body = JSON.stringify(page);
    response.setHeader('content-type', 'application/json');
    if (++requests % dropEvery > 0) response.end(body);
    else response.write(body.slice(0, body.length / 2), () => response.destroy());
  };
}

if (require.main === module) {
  const { values: flags } = readArguments('examples/export/api.ts [--rows N] [--port N]', 0, {
    rows: { type: 'string', default: '1000000' },
    port: { type: 'string', default: '8080' },
  });
  const server = createServer(serveOrders(Number(flags.rows)));
  server.listen(Number(flags.port), '127.0.0.1', () => {
    console.log(`Serving http://127.0.0.1:${(server.address() as AddressInfo).port}/orders`);
  });
}
