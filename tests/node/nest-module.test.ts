import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Dependencies, Module, NotFoundException, Sse } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { Shutdown } from 'rx-drain';
import { DrainModule, drainApp } from 'rx-drain/nest';
import { NEVER, firstValueFrom } from 'rxjs';

test('a second forRoot is refused, since its Shutdown would never be drained', async () => {
  class Feature {}
  Module({ imports: [DrainModule.forRoot()] })(Feature);
  const builder = Test.createTestingModule({ imports: [DrainModule.forRoot(), Feature] });
  await expect(builder.compile()).rejects.toThrow(/once, in the root module/);
});

test("the hooks get the signal that the program's own close names", async () => {
  const onApplicationShutdown = jest.fn();
  const providers = [{ provide: 'store', useValue: { onApplicationShutdown } }];
  const imports = [DrainModule.forRoot()];
  const app = await Test.createTestingModule({ imports, providers }).compile();
  drainApp(app, { watchdog: false });
  await app.close('SIGUSR2');
  expect(onApplicationShutdown.mock.calls).toEqual([['SIGUSR2']]);
});

describe.each(['express', 'fastify'])('an @Sse route on %s', (platform) => {
  async function start(handle) {
    class Events {
      constructor(readonly shutdown) {}
      stream() {
        return handle(this.shutdown);
      }
    }
    const { prototype } = Events;
    Controller()(Events);
    Dependencies(Shutdown)(Events);
    Sse('events')(prototype, 'stream', Object.getOwnPropertyDescriptor(prototype, 'stream'));
    const metadata = { imports: [DrainModule.forRoot()], controllers: [Events] };
    const module = await Test.createTestingModule(metadata).compile();
    const app = module.createNestApplication(
      platform === 'fastify' ? new FastifyAdapter() : undefined,
    );
    await app.listen(0, '127.0.0.1');
    const response = await fetch(`${await app.getUrl()}/events`);
    const answer = [response.status, response.headers.get('content-type'), await response.text()];
    const shutdown = app.get(Shutdown);
    await app.close();
    expect((await shutdown.done).ok).toBe(true);
    return answer;
  }

  test('still answers with the status of what its handler throws', async () => {
    const [status] = await start(async () => {
      await sleep(20);
      throw new NotFoundException();
    });
    expect(status).toBe(404);
  });

  test('that begins during the drain ends as an event stream, so its client reconnects', async () => {
    const answer = await start(async (shutdown) => {
      shutdown.request();
      await firstValueFrom(shutdown.phase$('requests'));
      return NEVER;
    });
    expect(answer).toEqual([200, 'text/event-stream', '\n']);
  });
});
