import { Server, type Socket } from 'node:net';
import { concatMap, first, fromEvent, of, repeat, timer, type Observable } from 'rxjs';
import { check, checkDuration, checkKeys, checkType } from '../support/checks.js';
import { now } from '../support/clock.js';
import type { Warning } from '../support/warning.js';
import type { Member } from '../shutdown/member.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';
import { afterPoll } from './after-poll.js';
import { Connections } from './connections.js';
import { HangUps } from './hang-ups.js';
import { siblingsOf } from './sibling-servers.js';

/** How long a listener that keeps getting connections may stay open, in the hope of a gap. */
const BACKLOG_MS = 100;
export const IDLE_MS = 500;

/** The servers that are being followed. A second call for one, as beside `DrainModule`, does nothing. */
const followed = new WeakSet<Server>();

export interface DrainServerOptions {
  /**
   * How long the server goes on as usual in the `traffic` phase, while the load balancer notices
   * that it is no longer ready. It is a part of `graceMs`. The default is 0.
   */
  delayMs?: number;
  /**
   * How long a connection waits for a request that is on its way. The default is 500. Keep it well
   * above a client's round trip: a request that is sent just as it ends is reset. A client that is
   * still receiving an answer is not idle, but for HTTP/1 only Linux tells of that.
   */
  idleMs?: number;
  /** Names the server in reports. The default is `'server'`. */
  name?: string;
}

/** A server still had connections when its time was up. It appears in the report's `problems`. */
export class ConnectionsDestroyedError extends Error {
  override readonly name = 'ConnectionsDestroyedError';
  readonly code = 'CONNECTIONS_DESTROYED';

  constructor(readonly count: number) {
    super(
      `Destroyed ${count} open connection${count === 1 ? '' : 's'}, whose answers may be cut off. ` +
        "Allow more time or, if they are WebSockets or event streams, end them at phase$('requests').",
    );
  }
}

/**
 * Stops an http, https or http2 server in the `requests` phase. A request whose handler runs gets
 * its answer, or is reported. Call it before the server has connections.
 *
 * Requests in flight finish, and can still enqueue. Connections that are left at the phase's limit
 * or the deadline are destroyed, and counted in the report.
 *
 * - A request that comes after `Connection: close` or GOAWAY does not run, so it is safe to send
 *   again. Over HTTP/2 it fails with `REFUSED_STREAM`, which Node's own client does not retry.
 * - A connection that arrives just as the listener closes is reset. `delayMs` avoids that.
 * - A handler whose client has hung up, and an HTTP/2 client that stays silent after a large
 *   answer, are waited for during half of what `delayMs` leaves of `graceMs`. Then comes a warning.
 * - A request that awaits `submit` can answer 503 at the deadline, but not at the phase's limit.
 *
 * @example
 * ```ts
 * drainServer(server, shutdown, { delayMs: 2_000 });
 * server.listen(8080);
 * ```
 */
export function drainServer(
  server: Server,
  shutdown: Shutdown,
  options: DrainServerOptions = {},
): void {
  const takes = "an http, https or http2 server, such as Express's app.listen() or fastify.server";
  check(server instanceof Server, 'server', takes, server);
  const { graceMs } = scopeOf(shutdown).limits;
  checkKeys('drainServer', options, ['delayMs', 'idleMs', 'name']);
  const { delayMs = 0, idleMs = IDLE_MS, name = 'server' } = options;
  checkDuration('delayMs', delayMs);
  const fits = delayMs === 0 || delayMs < graceMs;
  check(fits, 'delayMs', `less than graceMs, ${graceMs}, of which it is a part`, delayMs, 'number');
  checkDuration('idleMs', idleMs);
  checkType('name', name, 'string');

  const start = (): void => follow(server, shutdown, { delayMs, idleMs, name });
  server.prependListener('listening', start);
  // It may never listen, and get its sockets from `emit('connection')`.
  start();
}

/**
 * Holds the `requests` phase from now until the server has closed, whoever closes it.
 *
 * @param first - A connection that it has just accepted.
 */
function follow(
  server: Server,
  shutdown: Shutdown,
  options: Required<DrainServerOptions>,
  first?: Socket,
): void {
  if (followed.has(server)) return;
  followed.add(server);
  const { delayMs, idleMs, name } = options;
  const scope = scopeOf(shutdown);
  let isListenerOpen = false;
  let isEnding = false;
  const endIfDone = (): void => {
    if (isEnding && !isListenerOpen && connections.open + hangUps.count === 0)
      following.unsubscribe();
  };
  // The other half is for the queues.
  const silentMs = (scope.graceMs - delayMs) / 2;
  const hangUps = new HangUps(silentMs, (isAnswered) => {
    if (!isAnswered && scope.isStopping && !following.closed) scope.advise(unanswered(name));
    endIfDone();
  });
  const onSilent = (): void => scope.advise(unconfirmed(name));
  const connections = new Connections(server, { idleMs, silentMs, onSilent }, hangUps);
  const following = connections.watch();
  const onListening = (): void => {
    [isListenerOpen, isEnding] = [true, false];
    following.add(
      siblingsOf(server).subscribe(([sibling, socket]) =>
        follow(sibling, shutdown, options, socket),
      ),
    );
  };
  const onClose = (): void => {
    [isListenerOpen, isEnding] = [false, true];
    endIfDone();
  };
  const drain = (): void => {
    following.add(connections.drain());
    isEnding = true;
    endIfDone();
  };
  const destroy = (): void => {
    if (following.closed) return;
    const count = connections.destroy();
    const error = new ConnectionsDestroyedError(count);
    if (count > 0) scope.addProblem({ kind: 'task', name, state: 'failed', error });
    if (hangUps.count > 0) scope.advise(unanswered(name));
    following.unsubscribe();
  };
  // The same abort rejects what handlers await, such as a `submit`. They get one turn to answer.
  const abort = (): void => following.add(afterPoll(0).subscribe(destroy));
  const member: Member = { kind: 'task', name, phase: 'requests', abort, giveUp: destroy };

  if (delayMs > 0 && shutdown.state === 'running') {
    following.add(shutdown.on('traffic', name, ({ aborted }) => aborted || timer(delayMs)));
  }
  following.add(() => followed.delete(server));
  following.add(fromEvent(server, 'listening').subscribe(onListening));
  following.add(fromEvent(server, 'close').subscribe(onClose));
  // After the socket's other listeners, which may find a handler still at work.
  following.add(connections.closed$.subscribe(() => queueMicrotask(endIfDone)));
  if (server.listening) onListening();
  if (first) connections.accept(first);
  following.add(
    shutdown
      .phase$('requests')
      .pipe(concatMap(() => (server.listening ? backlogEmptied(connections) : of(0))))
      .subscribe(drain),
  );
  if (!scope.sequence.isOver('requests')) {
    scope.join(member);
    following.add(() => scope.leave(member));
  }
}

function unanswered(server: string): Warning {
  const message =
    `A client of "${server}" hung up, and its handler had not ended the response when the stop went ` +
    'on. It may still have been at work. End the response even if the client has gone.';
  return { code: 'UNANSWERED_REQUEST', message };
}

function unconfirmed(server: string): Warning {
  const message =
    `An HTTP/2 client of "${server}" stayed silent after a large answer, and the stop went on. ` +
    'If it was still receiving through a proxy, that answer may be cut off. Raise graceMs.';
  return { code: 'UNANSWERED_REQUEST', message };
}

/** Closing a listener resets the connections that it has not accepted yet, so let those in first. */
function backlogEmptied(connections: Connections): Observable<unknown> {
  const giveUpAt = now() + BACKLOG_MS;
  let accepted = connections.accepted;
  const isQuiet = (): boolean => accepted === (accepted = connections.accepted);
  return afterPoll(0).pipe(
    repeat(),
    first(() => isQuiet() || now() >= giveUpAt),
  );
}
