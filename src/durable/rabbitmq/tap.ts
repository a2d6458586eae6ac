/*
 * One consumer, on one channel after another.
 *
 * Invariant: the claims of a channel that has ended are revoked before the next is opened.
 */
import { noop, type Unsubscribable } from 'rxjs';
import { after, now } from '../../support/clock.js';
import { StoreError } from '../errors.js';
import type { Sink, Tap } from '../store.js';
import { Claims, type Losses } from './claims.js';
import { LastingError } from './errors.js';
import { LazyLink } from './lazy-link.js';
import type { RabbitConnection } from './link.js';
import { Ferry } from './overflow.js';
import type { Publisher } from './publisher.js';
import type { Topology } from './topology.js';
import { Watchdog } from './watchdog.js';

const SILENT_SECONDS = 3;
const REVIEW_MS = 250;
/** The waits before a new channel, which grow while channels end soon after they were opened. */
const FIRST_WAIT_MS = 10;
const LAST_WAIT_MS = 5_000;

export class RabbitTap implements Tap {
  readonly #own: LazyLink;
  readonly #ferrying: LazyLink;
  readonly #watchdog = new Watchdog(SILENT_SECONDS, () => {
    this.#isUnavailable = true;
    this.sink.unavailable(this.#own.silence('other'));
  });
  #claims: Claims | undefined;
  #ferry: Ferry | undefined;
  /** The next review of the claims or, without a channel, the next try. */
  #timer: Unsubscribable | undefined;
  #waitMs = 0;
  #isUnavailable = false;
  #isPaused = true;
  #isClosed = false;

  constructor(
    connection: RabbitConnection,
    private readonly topology: Topology,
    private readonly publisher: Publisher,
    private readonly losses: Losses,
    private window: number,
    private readonly sink: Sink,
  ) {
    this.#own = new LazyLink(connection, topology);
    this.#ferrying = new LazyLink(connection, topology);
    void this.#run();
  }

  resume(): void {
    this.#isPaused = false;
    void this.#follow();
  }

  resize(window: number): void {
    this.window = window;
    void this.#follow();
  }

  pause(): Promise<void> {
    this.#isPaused = true;
    return this.#follow();
  }

  async close(force: boolean): Promise<void> {
    this.#isClosed = true;
    this.#timer?.unsubscribe();
    const settled = Promise.all([this.#claims?.link.linger(), this.#ferry?.stop()]);
    if (!force) await settled;
    await this.#closeLinks(new StoreError(this.topology.name, 'disconnected'));
  }

  async #run(): Promise<void> {
    const startedAt = now();
    const failure = await this.#consume().catch((error: StoreError) => error);
    if (this.#isClosed) return;
    const claims = this.#claims;
    this.#timer?.unsubscribe();
    void this.#ferry?.stop();
    this.#claims = this.#ferry = undefined;
    void this.#closeLinks(failure);
    if (failure instanceof LastingError) return this.sink.fail(failure);
    this.#waitMs = now() - startedAt > 2 * LAST_WAIT_MS ? 0 : this.#waitMs;
    this.#waitMs = Math.min(this.#waitMs * 2 || FIRST_WAIT_MS, LAST_WAIT_MS);
    this.#timer = after(this.#waitMs, () => void this.#run());
    this.sink.unavailable(failure);
    this.sink.revoke(claims?.lose(failure) ?? []);
  }

  /** Resolves with the failure that has ended its channel, or its ferry's. */
  async #consume(): Promise<StoreError> {
    const { publisher, losses, sink } = this;
    const { overflow } = this.topology;
    const [link, ferrying] = await this.#watchdog.watch(
      Promise.all([this.#own.get(), overflow === undefined ? undefined : this.#ferrying.get()]),
    );
    if (this.#isClosed) return link.ended;
    const claims = new Claims(link, publisher, losses, this.#watchdog, (it) => sink.deliver(it));
    this.#claims = claims;
    this.#ferry = ferrying && new Ferry(ferrying, publisher, overflow as string);
    void ferrying?.ended.then((failure) => link.abandon(failure));
    void this.#follow();
    this.#review(claims);
    sink.available();
    return link.ended;
  }

  #review(claims: Claims): void {
    this.#timer = after(REVIEW_MS, () => {
      this.#review(claims);
      if (this.#isUnavailable && !this.#watchdog.isSilent) {
        this.#isUnavailable = false;
        this.sink.available();
      }
      const due = claims.due();
      if (due.length > 0) this.sink.recall(due);
    });
  }

  async #closeLinks(failure: StoreError): Promise<void> {
    this.#watchdog.fail(failure);
    await Promise.all([this.#own.close(failure), this.#ferrying.close(failure)]);
  }

  async #follow(): Promise<void> {
    const followed = this.#claims?.credit.set(this.#isPaused ? 0 : this.window);
    if (followed) await this.#watchdog.watch(followed).catch(noop);
  }
}
