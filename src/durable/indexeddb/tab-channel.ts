/*
 * What one queue hears of the others on its database, in this tab and in the rest.
 *
 * Invariants:
 * - It has a channel, and waits for locks, only while somebody listens and the page is not away:
 *   either could cost the page its place in the back/forward cache.
 * - What is sent while the page is away is lost, so its return is news.
 */
import { Observable, Subject, noop, share, type Subscriber } from 'rxjs';
import { addressOf } from './format.js';
import { whenAway } from './page.js';
import { outlive } from './liveness-lock.js';

/** Something has changed. */
export interface TabMessage {
  /** The numbers of the leases whose rows were removed. */
  revoked?: number[];
  /** The consumer in this tab that made the change. */
  source?: object;
}

interface SharedChannel {
  channel: BroadcastChannel;
  waits: AbortController;
  followed: Set<string>;
}

export class TabChannel {
  readonly news$ = new Observable<TabMessage>((subscriber) => this.#listen(subscriber)).pipe(
    share(),
  );
  readonly #local = new Subject<TabMessage>();
  #line: SharedChannel | undefined;

  /** @param onGone - A holder that it followed has gone. */
  constructor(
    private readonly queue: string,
    private readonly onGone: () => void,
  ) {}

  /** Tells this queue's listeners alone. */
  note(news: TabMessage): void {
    this.#local.next(news);
  }

  announce(news: TabMessage): void {
    const channel = this.#line?.channel ?? new BroadcastChannel(addressOf(this.queue));
    channel.postMessage({ revoked: news.revoked });
    if (!this.#line) channel.close();
    this.note(news);
  }

  follow(holders: string[]): void {
    const line = this.#line;
    if (!line) return;
    for (const holder of holders) {
      if (line.followed.has(holder)) continue;
      line.followed.add(holder);
      outlive(holder, line.waits.signal).then(() => {
        line.followed.delete(holder);
        this.onGone();
      }, noop);
    }
  }

  #listen(subscriber: Subscriber<TabMessage>): () => void {
    const join = (): void => {
      const channel = new BroadcastChannel(addressOf(this.queue));
      channel.onmessage = ({ data }) => subscriber.next({ ...data });
      this.#line = { channel, waits: new AbortController(), followed: new Set() };
    };
    const leave = (): void => {
      this.#line?.channel.close();
      this.#line?.waits.abort();
      this.#line = undefined;
    };
    const onAway = (isAway: boolean): void => {
      if (isAway) leave();
      else if (!this.#line) {
        join();
        subscriber.next({});
      }
    };
    // Without a store there is nothing to hear, and a channel would keep a server running.
    if ('indexedDB' in globalThis) join();
    subscriber.add(whenAway().subscribe(onAway));
    this.#local.subscribe(subscriber);
    return leave;
  }
}
