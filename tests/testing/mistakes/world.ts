import { Observable } from 'rxjs';
import type { Probe } from 'rx-drain/testing';

export type Recorder = Pick<Probe, 'enter' | 'finish' | 'handBack' | 'message'>;
export type World = ReturnType<typeof createWorld>;

/**
 * The sources and the database of every program here. They tell the recorder what really happens to
 * each order, so the programs themselves know nothing of being tested.
 */
export function createWorld(recorder: Recorder, sleep: (ms: number) => Promise<unknown>) {
  let isClosed = false;

  /** Calls `listener` with a new id every 4 ms. */
  const every = (listener: (id: number) => unknown) => {
    let isOn = true;
    void (async () => {
      for (let id = 0; id < 10; id++) {
        await sleep(4);
        if (!isOn) return;
        listener(id);
      }
    })();
    return () => void (isOn = false);
  };

  const saveAll = async (ids: number[], { signal = undefined, ms = 10 } = {}) => {
    await sleep(ms);
    signal?.throwIfAborted();
    if (isClosed) throw new Error('The database is closed.');
    for (const id of ids) recorder.finish(id);
  };

  return {
    sleep,
    saveAll: (ids: number[]) => saveAll(ids),
    save: (id: number) => saveAll([id]),
    saveWith: (id: number, options: { signal?: AbortSignal; ms?: number }) =>
      saveAll([id], options),
    parse: <T>(order: T) => sleep(3).then(() => order),
    putBack: (id: number) => sleep(10).then(() => recorder.handBack(id)),
    close: () => void (isClosed = true),

    /** Reading an order removes it from its source, `ms` before it arrives. */
    async *orders({ count = 10, ms = 2 } = {}) {
      for (let id = 0; id < count; id++) {
        recorder.enter(id);
        await sleep(ms);
        yield id;
      }
    },

    /** The second read is slow. If it is aborted, its order stays in its source. */
    async *longPoll(signal?: AbortSignal) {
      recorder.enter(0);
      yield 0;
      recorder.enter(1);
      const leave = () => recorder.handBack(1);
      signal?.addEventListener('abort', leave);
      await sleep(90);
      signal?.removeEventListener('abort', leave);
      if (!signal?.aborted) yield 1;
    },

    /** Pushes orders at whoever is subscribed. */
    orders$: new Observable<number>((subscriber) =>
      every((id) => {
        recorder.enter(id);
        subscriber.next(id);
      }),
    ),

    /** A server. A client whose order is confirmed does not send it again. */
    listen: (handler: (id: number, confirm: () => void) => unknown) =>
      every((id) => handler(id, () => recorder.enter(id))),

    /** A broker, which wants one answer for each message. */
    async *messages() {
      for (let id = 0; id < 10; id++) {
        await sleep(2);
        const { ack, nack } = recorder.message(id);
        yield { id, ack: () => sleep(8).then(ack), nack: () => sleep(8).then(nack) };
      }
    },
  };
}
