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
  Res,
  ServiceUnavailableException,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import type { Response } from 'express';
import { Shutdown, WorkQueue } from 'rx-drain';

interface Order {
  id: number;
}

/** Stands in for a database module. It knows nothing of rx-drain, and closes in Nest's own hook. */
@Injectable()
class OrderStore implements OnModuleDestroy {
  #isOpen = true;

  async save({ id }: Order, signal: AbortSignal) {
    await sleep(50, undefined, { signal });
    if (!this.#isOpen) throw new Error('The store is closed.');
    console.log(`saved ${id}`);
  }

  onModuleDestroy() {
    this.#isOpen = false;
    console.log('store closed');
  }
}

@Injectable()
class OrderQueue implements OnModuleInit {
  readonly #queue = new WorkQueue<Order>({
    capacity: 100,
    name: 'orders',
    onAbandon: (items) => console.error('Not saved:', items),
  });

  constructor(
    @Inject(Shutdown) private readonly shutdown: Shutdown,
    @Inject(OrderStore) private readonly store: OrderStore,
  ) {}

  onModuleInit() {
    this.shutdown.spawn('save', () =>
      this.#queue.consume((order, { signal }) => this.store.save(order, signal), {
        concurrency: 4,
      }),
    );
  }

  offer(order: Order) {
    return this.#queue.offer(order);
  }
}

@Controller('orders')
class OrderController {
  constructor(@Inject(OrderQueue) private readonly queue: OrderQueue) {}

  @Post()
  @HttpCode(202)
  create(@Body('id') id: unknown, @Res({ passthrough: true }) response: Response) {
    if (typeof id !== 'number') throw new BadRequestException('id must be a number.');
    const answer = this.queue.offer({ id });
    if (answer === 'accepted') return;
    response.setHeader('retry-after', '1');
    throw new ServiceUnavailableException(`The queue is ${answer}. Send it again.`);
  }
}

@Module({ controllers: [OrderController], providers: [OrderQueue, OrderStore] })
export class OrdersModule {}
