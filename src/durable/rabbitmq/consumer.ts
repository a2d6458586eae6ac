/*
 * One consumer, on one channel after another.
 *
 * Invariant: the claims of a channel that has ended are revoked before the next is opened.
 */
import { noop, type Unsubscribable } from 'rxjs';
import { after, now } from '../../support/clock.js';
import { StoreError } from '../errors.js';
import type { DeliveryListener, StoreConsumer } from '../store.js';
import { Claims, type ChannelLosses } from './claims.js';
import { LastingError } from './errors.js';
import { LazyChannel } from './lazy-channel.js';
import type { RabbitConnection } from './channel.js';
import { Shovel } from './shovel.js';
import type { Publisher } from './publisher.js';
import type { Topology } from './topology.js';
import { Watchdog } from './watchdog.js';

const SILENT_SECONDS = 3;
const REVIEW_MS = 250;
/** The waits before a new channel, which grow while channels end soon after they were opened. */
const FIRST_WAIT_MS = 10;
const LAST_WAIT_MS = 5_000;

export class RabbitConsumer implements StoreConsumer {
  readonly #own: LazyChannel;
  readonly #ferrying: LazyChannel;
  readonly #watchdog = new Watchdog(SILENT_SECONDS, () => {
    this.#isUnavailable = true;
    this.listener.unavailable(this.#own.silence('other'));
  });
  #claims: Claims | undefined;
  #shovel: Shovel | undefined;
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
    private readonly losses: ChannelLosses,
    private window: number,
    private readonly listener: DeliveryListener,
  ) {
    this.#own = new LazyChannel(connection, topology);
    this.#ferrying = new LazyChannel(connection, topology);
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
    const settled = Promise.all([this.#claims?.queueChannel.linger(), this.#shovel?.stop()]);
    if (!force) await settled;
    await this.#closeLinks(new StoreError(this.topology.name, 'disconnected'));
  }

  async #run(): Promise<void> {
    const startedAt = now();
    const failure = await this.#consume().catch((error: StoreError) => error);
    if (this.#isClosed) return;
    const claims = this.#claims;
    this.#timer?.unsubscribe();
    void this.#shovel?.stop();
    this.#claims = this.#shovel = undefined;
    void this.#closeLinks(failure);
    if (failure instanceof LastingError) return this.listener.fail(failure);
    this.#waitMs = now() - startedAt > 2 * LAST_WAIT_MS ? 0 : this.#waitMs;
    this.#waitMs = Math.min(this.#waitMs * 2 || FIRST_WAIT_MS, LAST_WAIT_MS);
    this.#timer = after(this.#waitMs, () => void this.#run());
    this.listener.unavailable(failure);
    this.listener.revoke(claims?.lose(failure) ?? []);
  }

  /** Resolves with the failure that has ended its channel, or its shovel's. */
  async #consume(): Promise<StoreError> {
    const { publisher, losses, listener } = this;
    const { overflow } = this.topology;
    const [queueChannel, ferrying] = await this.#watchdog.watch(
      Promise.all([this.#own.get(), overflow === undefined ? undefined : this.#ferrying.get()]),
    );
    if (this.#isClosed) return queueChannel.ended;
    const claims = new Claims(queueChannel, publisher, losses, this.#watchdog, (it) =>
      listener.deliver(it),
    );
    this.#claims = claims;
    this.#shovel = ferrying && new Shovel(ferrying, publisher, overflow as string);
    void ferrying?.ended.then((failure) => queueChannel.abandon(failure));
    void this.#follow();
    this.#review(claims);
    listener.available();
    return queueChannel.ended;
  }

  #review(claims: Claims): void {
    this.#timer = after(REVIEW_MS, () => {
      this.#review(claims);
      if (this.#isUnavailable && !this.#watchdog.isSilent) {
        this.#isUnavailable = false;
        this.listener.available();
      }
      const due = claims.due();
      if (due.length > 0) this.listener.recall(due);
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
