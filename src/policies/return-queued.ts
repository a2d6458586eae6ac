import type { Stage } from '../engine/stage.js';
import { PlannedEnd } from '../support/errors.js';

/**
 * From now on, an item that finds no free worker goes back at once.
 *
 * @param cause - Why, unless it is `drain: 'running'` that asks for it.
 */
export function returnQueued<T>(stage: Stage<T>, cause?: unknown): void {
  const reason = cause ?? new PlannedEnd(`"${stage.name}" finishes only its running items`, true);
  const changed = (): void => {
    if (stage.counts.queued === 0) return;
    stage.inside(() => {
      const handBack = stage.beginHandBack(reason);
      handBack.addQueued();
      handBack.close();
    });
  };
  stage.watch({ changed });
  stage.run();
}

/** For a consumer that keeps an order: nothing may start after an earlier item has gone back. */
export function returnTheRest<T>(stage: Stage<T>, reason: unknown): void {
  if (stage.isPaused) return;
  stage.halt();
  returnQueued(stage, reason);
}
