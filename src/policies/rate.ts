import { checkCount, checkDuration, checkKeys, checkOptional } from '../support/checks.js';
import { RateWindow, type RateOptions } from './rate-window.js';
import { msOf, type Wait } from './wait.js';

/** One limit, or several that must all hold. */
export type Rate<T> = RateOptions<T> | RateLimit<T> | readonly (RateOptions<T> | RateLimit<T>)[];

/**
 * A rate that any number of stages and consumers share. Give it as their `rate`, and they take
 * turns. It counts the attempts of this process alone.
 *
 * @example
 * ```ts
 * const requests = new RateLimit({ limit: 500, perMs: 60_000 });
 * const tokens = new RateLimit({ limit: 90_000, perMs: 60_000, cost: (text: string) => text.length / 4 });
 * boundedMergeMap(embed, { rate: [requests, tokens] });
 * ```
 */
export class RateLimit<T = unknown> {
  readonly options: Readonly<RateOptions<T>>;
  /** @internal */
  readonly window: RateWindow<T>;

  constructor(options: RateOptions<T>) {
    this.options = Object.freeze(checkRateOptions(options, 'RateLimit'));
    this.window = new RateWindow(this.options, true);
  }

  /**
   * Lets no attempt start for so long, in any stage that shares this limit. Those that run go on,
   * and a longer hold stays in force.
   *
   * @example
   * ```ts
   * if (response.status === 429) requests.hold(response.headers.get('retry-after') ?? 1_000);
   * ```
   */
  hold(wait: Wait): void {
    this.window.hold(msOf("hold's argument", wait) ?? 0);
  }
}

/** @returns A copy. */
export function checkRateOptions<T>(options: RateOptions<T>, name = 'rate'): RateOptions<T> {
  checkKeys(name, options, ['limit', 'perMs', 'cost']);
  checkCount(`${name}.limit`, options.limit);
  checkDuration(`${name}.perMs`, options.perMs, 1);
  checkOptional('function', { [`${name}.cost`]: options.cost });
  return { ...options };
}

/**
 * Checks a consumer's `rate`, and makes its windows, which outlive any one subscription. The first
 * is the one that `rate$` changes.
 */
export function windowsOf<T>(options: { rate?: Rate<T>; rate$?: unknown }): RateWindow<T>[] {
  const { rate = [], rate$ } = options;
  if (options.rate === undefined && !rate$) return [];
  const windows = [...new Set([rate].flat())].map((each) =>
    each instanceof RateLimit ? each.window : new RateWindow(checkRateOptions(each), false),
  );
  const isOwn = !Array.isArray(rate) && !(rate instanceof RateLimit);
  const unlimited = { limit: Infinity, perMs: 1 };
  return rate$ && !isOwn ? [new RateWindow(unlimited, false), ...windows] : windows;
}
