import { setTimeout as sleep } from 'node:timers/promises';
import {
  BadRequestException,
  Body,
  Controller,
  HttpCode,
  Inject,
  Injectable,
  Module,
  Post,
  ServiceUnavailableException,
  Sse,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { Shutdown, WorkQueue } from 'rx-drain';
import { auditTime, map } from 'rxjs';

interface Event {
  id: number;
}

/** Stands in for a database module. It knows nothing of rx-drain, and closes in Nest's own hook. */
@Injectable()
class EventStore implements OnModuleDestroy {
  #isOpen = true;

  async insert(events: Event[]) {
    await sleep(50);
    if (!this.#isOpen) throw new Error('The store is closed.');
    console.log(`saved ${events.map(({ id }) => id)}`);
  }

  onModuleDestroy() {
    this.#isOpen = false;
    console.log('store closed');
  }
}

@Injectable()
class EventWriter implements OnModuleInit {
  readonly queue = new WorkQueue<Event>({ name: 'events', capacity: 1_000 });

  constructor(
    @Inject(Shutdown) private readonly shutdown: Shutdown,
    @Inject(EventStore) private readonly store: EventStore,
  ) {}

  onModuleInit() {
    this.shutdown.spawn('write', () =>
      this.queue.consumeBatches((events) => this.store.insert(events), { size: 100 }),
    );
  }
}

@Controller('events')
class EventController {
  constructor(
    @Inject(Shutdown) private readonly shutdown: Shutdown,
    @Inject(EventWriter) private readonly writer: EventWriter,
  ) {}

  @Post()
  @HttpCode(202)
  create(@Body('id') id: unknown) {
    if (typeof id !== 'number') throw new BadRequestException('id must be a number.');
    const answer = this.writer.queue.offer({ id });
    if (answer !== 'accepted') throw new ServiceUnavailableException(`The queue is ${answer}.`);
  }

  @Sse('progress')
  progress() {
    return this.shutdown.snapshot$.pipe(
      auditTime(100),
      map(({ totals }) => ({ data: { waiting: totals.queued, saved: totals.completed } })),
    );
  }
}

@Module({ controllers: [EventController], providers: [EventWriter, EventStore] })
export class EventsModule {}
