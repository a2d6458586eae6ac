import cluster from 'node:cluster';
import { Observable } from 'rxjs';

const CHANNEL_ERRORS = ['EPIPE', 'ECONNRESET', 'ERR_IPC_CHANNEL_CLOSED'];

/**
 * In a cluster worker, emits when the primary has gone without disconnecting it. Node would exit
 * there and then, with code 0. While this is subscribed, the worker lives on.
 */
export function primaryEnded(): Observable<void> {
  return new Observable((subscriber) => {
    const { worker } = cluster;
    if (!worker) return;
    const onDisconnect = (): void => {
      if (worker.exitedAfterDisconnect) return;
      // Node reads this right after the event, and exits unless it is set.
      worker.exitedAfterDisconnect = true;
      subscriber.next();
    };
    // Closing a server writes to the primary, which may have gone a moment ago.
    const onError = (error: NodeJS.ErrnoException): void => {
      const isHandled = CHANNEL_ERRORS.includes(error.code ?? '');
      if (!isHandled && worker.listenerCount('error') === 1) throw error;
    };
    worker.on('disconnect', onDisconnect).on('error', onError);
    return () => worker.off('disconnect', onDisconnect).off('error', onError);
  });
}
