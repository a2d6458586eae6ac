// An NgRx effect that sends two orders at a time, lets ten more wait, and answers every `placed`
// with one `saved` or `failed`. After a `QueueFullError` or `QueueClosedError` the order was never
// sent, and after a `DrainTimeoutError` or `DrainAbortedError` it may have been.
//
// The `mergeMap` is safe, because `maxWaiting: 0` makes a full queue refuse at once. A plain
// `boundedConcatMap` would not do: when it is full it unsubscribes from the actions, and NgRx
// subscribes again only after it has drained.
import { HttpClient } from '@angular/common/http';
import { inject } from '@angular/core';
import { Actions, createEffect, ofType } from '@ngrx/effects';
import { createActionGroup, props } from '@ngrx/store';
import { injectWorkQueue } from 'rx-drain/angular';
import { catchError, map, mergeMap, noop, of } from 'rxjs';

type Order = { id: string };

export const orders = createActionGroup({
  source: 'Orders',
  events: {
    placed: props<{ order: Order }>(),
    saved: props<{ order: Order }>(),
    failed: props<{ order: Order; reason: string }>(),
  },
});

export const saveOrders = createEffect(
  (actions$ = inject(Actions), http = inject(HttpClient)) => {
    const queue = injectWorkQueue<Order>({ name: 'orders', capacity: 10, maxWaiting: 0 });
    const send = (order: Order) => http.put(`/api/orders/${order.id}`, order);
    // Each item tells its own sender of a failure or a stop.
    queue.consume(send, { concurrency: 2 }).subscribe({ error: noop });

    return actions$.pipe(
      ofType(orders.placed),
      mergeMap(({ order }) =>
        queue.submit$(order).pipe(
          map(() => orders.saved({ order })),
          catchError((error: Error) => of(orders.failed({ order, reason: error.name }))),
        ),
      ),
    );
  },
  { functional: true },
);
