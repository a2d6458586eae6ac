// A NestJS service that takes events, writes them in batches, and streams its progress.
//
//   cd examples/nest && node --import tsx main.ts
//   curl -i --json '{"id":1}' http://127.0.0.1:8080/events
//   curl -N http://127.0.0.1:8080/events/progress
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DrainModule, drainApp } from 'rx-drain/nest';
import { EventsModule } from './events.js';

@Module({ imports: [DrainModule.forRoot(), EventsModule] })
class AppModule {}

async function start() {
  const app = await NestFactory.create(AppModule);
  drainApp(app);
  await app.listen(process.env.PORT ?? 8080, '127.0.0.1');
  console.log(`listening on ${await app.getUrl()}/events`);
}

void start();
