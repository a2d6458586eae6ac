import { once } from 'node:events';
import { Test } from '@nestjs/testing';
import { Shutdown } from 'rx-drain';
import { DrainModule } from 'rx-drain/nest';
import { WebSocket, WebSocketServer } from 'ws';

test("a gateway's clients are told to leave, and do not hold the stop", async () => {
  const drain = DrainModule.forRoot({ graceMs: 5_000, server: { idleMs: 10 } });
  const app = (
    await Test.createTestingModule({ imports: [drain] }).compile()
  ).createNestApplication();
  // As a gateway's adapter does.
  new WebSocketServer({ server: app.getHttpServer() });
  await app.listen(0, '127.0.0.1');
  const client = new WebSocket(await app.getUrl());
  await once(client, 'open');
  const [[code]] = await Promise.all([once(client, 'close'), app.close()]);
  expect([code, (await app.get(Shutdown).done).ok]).toEqual([1001, true]);
});
