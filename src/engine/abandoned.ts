/** An accepted item that was not finished, and how far it got. */
export type Abandoned<T> = { item: T } & (
  | {
      /**
       * `'queued'`: never started, so safe to redo. `'interrupted'`: started, then stopped.
       * `'running'`: its promise or claim had not settled, so its effect may still come.
       */
      state: 'queued' | 'interrupted' | 'running';
    }
  | {
      /** Finished, but the results were never passed on. A batch's are on its first item. */
      state: 'undelivered';
      results: unknown[];
    }
  | {
      /** Its error ended the stream. It counts as failed. */
      state: 'failed';
      error: unknown;
    }
);
