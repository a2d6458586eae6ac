// A NestJS app with one shutdown. Its modules close last, after the queue has drained.
//
//   cd examples/nest && node --import tsx main.ts
//   curl -i --json '{"id":1}' http://127.0.0.1:8080/orders
import 'reflect-metadata';
import { Module, type DynamicModule } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Shutdown, formatReport } from 'rx-drain';
import { drainServer, runService } from 'rx-drain/node';
import { OrdersModule } from './orders.js';

@Module({ imports: [OrdersModule] })
class AppModule {
  /** Lets any provider inject the `Shutdown`. */
  static under(shutdown: Shutdown): DynamicModule {
    const providers = [{ provide: Shutdown, useValue: shutdown }];
    return { module: AppModule, global: true, providers, exports: [Shutdown] };
  }
}

async function start(shutdown: Shutdown) {
  const app = await NestFactory.create(AppModule.under(shutdown), {
    logger: ['error', 'warn'],
    abortOnError: false,
  });
  // In place of enableShutdownHooks, which would destroy the modules first and stop the server last.
  shutdown.defer('nest', () => app.close());
  drainServer(app.getHttpServer(), shutdown);
  await app.listen(process.env.PORT ?? 8080, '127.0.0.1');
  console.log(`listening on ${await app.getUrl()}/orders`);
}

runService(start, { onReport: (report) => console.log(formatReport(report)) });
