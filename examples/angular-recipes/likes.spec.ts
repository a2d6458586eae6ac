// Stops a service at every moment at which anything happens, in virtual time, and fails if an
// accepted like is not sent within `graceMs`. It runs in Node, and needs `@sinonjs/fake-timers`.
//
// The service's queue follows the sweep's `shutdown`, which a new injector provides in each run. An
// interceptor stands in for the server, since virtual time cannot drive real I/O.
import {
  HttpClient,
  HttpResponse,
  provideHttpClient,
  withInterceptors,
} from '@angular/common/http';
import { EnvironmentInjector, Injectable, createEnvironmentInjector, inject } from '@angular/core';
import { TestBed } from '@angular/core/testing';
import { Shutdown } from 'rx-drain';
import { injectWorkQueue } from 'rx-drain/angular';
import { sweepShutdown, type SweepContext } from 'rx-drain/testing';
import { interval, map, take, takeUntil, tap, timer } from 'rxjs';

@Injectable()
export class Likes {
  private readonly queue = injectWorkQueue<number>({ capacity: 3 });

  constructor() {
    const http = inject(HttpClient);
    this.queue.consume((post) => http.post('/api/likes', post)).subscribe({ error: console.error });
  }

  like(post: number) {
    return this.queue.offer(post) === 'accepted';
  }
}

function likeSixPosts({ shutdown, probe }: SweepContext) {
  const slowServer = withInterceptors([
    (request) =>
      timer(100).pipe(
        tap(() => probe.finish(request.body)),
        map(() => new HttpResponse()),
      ),
  ]);
  const likes = createEnvironmentInjector(
    [Likes, provideHttpClient(slowServer), { provide: Shutdown, useValue: shutdown }],
    TestBed.inject(EnvironmentInjector),
  ).get(Likes);

  interval(30)
    .pipe(take(6), takeUntil(shutdown.requested$))
    .subscribe((post) => likes.like(post) && probe.enter(post));
}

it('sends every like that it accepts, whenever it is stopped', async () => {
  await sweepShutdown(likeSixPosts, { graceMs: 500, requireDrain: true });
});
