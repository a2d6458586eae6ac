import { withVirtualClock, type VirtualClock } from './virtual-clock.js';

/** How `printWarning` begins a line. */
const OURS = /^rx-drain [A-Z_]+: /;

/**
 * Holds back the library's warnings while a test plays, and prints each once afterwards. They are
 * caught at the console, since a stage without the `shutdown` option prints its own. Printing later
 * also keeps a runner's console, which may use timers and promises, out of virtual time.
 */
export class HeldWarnings {
  private readonly lines = new Set<string>();
  private readonly warn = console.warn;

  /** @param printed - The lines that are not to be printed again. It is added to. */
  constructor(private readonly printed = new Set<string>()) {
    console.warn = (...args: unknown[]): void => {
      const [line] = args;
      if (typeof line === 'string' && OURS.test(line)) this.lines.add(line);
      else this.warn.apply(console, args);
    };
  }

  release(): void {
    console.warn = this.warn;
    for (const line of this.lines) {
      if (!this.printed.has(line)) console.warn(line);
      this.printed.add(line);
    }
  }
}

/** Runs `work` on the virtual clock. Whoever has the clock has the console, so no two holds overlap. */
export async function withHeldWarnings(
  work: (clock: VirtualClock) => Promise<void>,
  printed?: Set<string>,
): Promise<void> {
  let held: HeldWarnings | undefined;
  try {
    await withVirtualClock((clock) => {
      held = new HeldWarnings(printed);
      return work(clock);
    });
  } finally {
    held?.release();
  }
}
