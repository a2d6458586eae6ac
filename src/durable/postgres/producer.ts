/*
 * One queue's puts, on the pool or in the user's transaction.
 *
 * Invariants:
 * - A put on the pool is tried again, in order, until `timeoutMs` has passed. Its id makes that safe.
 * - If it fails after any try that may have been committed, it is 'unconfirmed'.
 * - A put in a transaction is tried once, takes no lock of the queue's, and sends no NOTIFY.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../../support/clock.js';
import { GroupCommit } from '../lease/group-commit.js';
import { STEP_BYTES, STEP_ROWS } from '../lease/table.js';
import type { EncodedMessage, PutAnswer } from '../store.js';
import { Announcer } from './announcer.js';
import { driverErrorOf, reasonOf, sqlStateOf, storeError } from './errors.js';
import type { Server } from './server.js';
import type { Fields } from './sql/calls.js';
import type { PostgresTransaction } from './transaction.js';

export interface ProducerOptions {
  name: string;
  capacity: number | undefined;
  notify: boolean;
  timeoutMs: number;
}

/** After this long with no answer, a put is tried on another connection. */
const PATIENCE_MS = 5_000;
const RETRY_MS = 100;
/** How long a count of the room stands in for those of serializable transactions. */
const ROOM_MS = 1_000;

/** Puts share a statement up to a step's size. A larger item goes alone. */
function fit(messages: EncodedMessage[]): number {
  let length = 0;
  const over = messages.findIndex(({ body }) => (length += body.length) > STEP_BYTES);
  return Math.min(over < 0 ? messages.length : Math.max(1, over), STEP_ROWS);
}

function answersOf(messages: EncodedMessage[], rows: Fields[]): PutAnswer[] {
  const answers = messages.map((): PutAnswer => true);
  for (const { place, existing } of rows) {
    if (place) answers[Number(place) - 1] = typeof existing === 'string' && { existing };
  }
  return answers;
}

export class PostgresProducer {
  readonly #unconfirmed = new WeakSet<EncodedMessage>();
  readonly #group = new GroupCommit<EncodedMessage>({
    defer: (flush) => setImmediate(flush),
    fit,
    commit: (messages) => this.#insert(messages),
    remedy: (error) => {
      if (this.server.isPassing(error)) return 'wait';
      // Bad data, such as a character that the database's encoding lacks, or a limit.
      return /^(22|54)/.test(sqlStateOf(error) ?? '') ? 'split' : undefined;
    },
  });
  readonly #announcer = new Announcer(async (xids) => {
    const rows = await this.server.call('announce', () => [this.options.name, xids], 1_000);
    return rows.map(({ announce }) => announce as string);
  });
  /** How many more puts may do without a count. */
  #room = 0;
  #countedAt = 0;

  constructor(
    private readonly server: Server,
    private readonly options: ProducerOptions,
  ) {}

  put(message: EncodedMessage): Promise<PutAnswer> {
    const { name, timeoutMs } = this.options;
    this.#room--;
    if (message.transaction)
      return this.#putIn(message.transaction as PostgresTransaction, message);
    return this.#group.add<PutAnswer>(message, timeoutMs).catch((error) => {
      throw storeError(name, error, this.#unconfirmed.has(message) ? 'unconfirmed' : undefined);
    });
  }

  close(): void {
    this.#announcer.close();
  }

  async #insert(messages: EncodedMessage[]): Promise<PutAnswer[]> {
    const { notify, timeoutMs } = this.options;
    const isLarge = (messages[0] as EncodedMessage).body.length > STEP_BYTES;
    const waitMs = isLarge ? timeoutMs : Math.min(PATIENCE_MS, timeoutMs);
    let isSent = false;
    const values = (): unknown[] => {
      isSent = true;
      return this.#values(messages, notify, 'exact');
    };
    try {
      return answersOf(messages, await this.server.call('put', values, waitMs));
    } catch (error) {
      if (isSent && reasonOf(error) === 'disconnected') {
        for (const message of messages) this.#unconfirmed.add(message);
      }
      if (this.server.isPassing(error)) await sleep(RETRY_MS);
      throw error;
    }
  }

  async #putIn(transaction: PostgresTransaction, message: EncodedMessage): Promise<PutAnswer> {
    const isDue = now() - this.#countedAt >= ROOM_MS;
    // Only one transaction counts again, since those that count together abort each other.
    if (isDue) this.#countedAt = now();
    const values = this.#values([message], false, isDue || this.#room < 0 ? 'plain' : 'avoid');
    const rows = await this.server.putIn(transaction, values).catch((error) => {
      const cause = driverErrorOf(error);
      const state = sqlStateOf(cause);
      // The user's own code or ORM knows a conflict by its driver's error, and tries again.
      if (error instanceof TypeError || state?.startsWith('40')) throw error;
      // A function may fail for reasons of its own, such as a transaction that is over.
      const isUnknown = state === undefined && typeof transaction === 'function';
      throw storeError(this.options.name, cause, isUnknown ? 'other' : undefined);
    });
    const { room, xid } = rows.at(-1) as Fields;
    // The rest is left for other processes.
    if (room) this.#room = Math.floor(Number(room) / 2);
    if (xid && this.options.notify) this.#announcer.add(xid);
    return answersOf([message], rows)[0] as PutAnswer;
  }

  #values(messages: EncodedMessage[], notify: boolean, count: string): (string | null)[] {
    const { name, capacity } = this.options;
    const items = messages.map(({ id, key, delayMs, runAt }) => [id, key, delayMs, runAt]);
    const bodies = messages.map(({ body }) => body).join('\n');
    return [
      name,
      String(notify),
      capacity?.toString() ?? null,
      count,
      JSON.stringify(items),
      bodies,
    ];
  }
}
