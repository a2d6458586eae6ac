/*
 * The sockets and HTTP/2 sessions of one server.
 *
 * Invariants:
 * - Until `drain` it only listens, and changes nothing that a client or the application can see.
 * - From then on every socket and session is draining, those that come later too.
 */
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2Session, Http2Stream } from 'node:http2';
import type { Server, Socket } from 'node:net';
import { Subject, Subscription, fromEvent, noop, take, takeUntil } from 'rxjs';
import { afterPoll } from './after-poll.js';
import { HttpConnection, type IdleLimits } from './connection.js';
import type { HangUps } from './hang-ups.js';
import { override } from './override.js';

/** What Node's HTTP channels publish. */
interface Exchange {
  server: Server;
  socket: Socket;
  request: IncomingMessage;
  response: ServerResponse;
}

/** The events by which a server gives a request to the application. */
const REQUEST_EVENTS = ['request', 'checkContinue', 'checkExpectation', 'upgrade', 'connect'];

export class Connections {
  /** How many the server has accepted so far. */
  accepted = 0;
  /** How many of those have not closed. */
  open = 0;
  readonly closed$ = new Subject<void>();
  #isDraining = false;
  readonly #sockets = new Map<Socket, HttpConnection>();
  readonly #sessions = new Set<Http2Session>();

  constructor(
    private readonly server: Server,
    private readonly patience: IdleLimits,
    private readonly hangUps: HangUps,
  ) {}

  /** Follows the server until it is unsubscribed. */
  watch(): Subscription {
    const watching = new Subscription();
    const on = <T>(event: string, listener: (value: T) => void): void =>
      watching.add(fromEvent(this.server, event).subscribe((value) => listener(value as T)));
    // A 'request' listener would miss 'checkContinue', and switch HTTP/2 to its compatibility API.
    const onChannel = (name: string, listener: (exchange: Exchange) => void): void => {
      const hear = (message: unknown): void => {
        if ((message as Exchange).server === this.server) listener(message as Exchange);
      };
      subscribe(name, hear);
      watching.add(() => unsubscribe(name, hear));
    };
    on('connection', (socket: Socket) => this.accept(socket));
    on('secureConnection', (socket: Socket) => this.#track(socket));
    on('session', (session: Http2Session) => this.#trackSession(session));
    const onHangUp = (request: IncomingMessage, response: ServerResponse): void =>
      void response.on('close', () => this.hangUps.add(request, response));
    const onRequest = ([request, response]: Parameters<typeof onHangUp>): void => {
      if (request.httpVersionMajor === 2) onHangUp(request, response);
    };
    // By its first session, an HTTP/2 server has its handler.
    const firstSession$ = fromEvent(this.server, 'session').pipe(take(1));
    watching.add(
      firstSession$.subscribe(() => {
        if (this.server.listenerCount('request') > 0) on('request', onRequest);
      }),
    );
    onChannel('http.server.request.start', ({ socket, request, response }) => {
      this.#track(socket).begin(request, response);
      onHangUp(request, response);
    });
    onChannel('http.server.response.finish', ({ socket, request, response }) =>
      this.#sockets.get(socket)?.finish(request, response),
    );
    return watching;
  }

  /**
   * Closes the listener, and tells every client to leave: with `Connection: close`, with GOAWAY, or
   * by hanging up if idle.
   *
   * @returns What leaves the server as it was, for when it has closed.
   */
  drain(): Subscription {
    // Whoever else closes the server, as Fastify does its second, must not drop idle sockets either.
    const draining = new Subscription(override(this.server, 'closeIdleConnections', noop));
    this.#closeListener();
    this.#isDraining = true;
    for (const session of this.#sessions) this.#goAway(session);
    for (const connection of this.#sockets.values()) connection.drain();
    draining.add(this.#withholdLateRequests());
    return draining;
  }

  /** @returns How many connections were still open. */
  destroy(): number {
    const count = this.open;
    this.#closeListener();
    for (const socket of this.#sockets.keys()) socket.destroy();
    return count;
  }

  accept(socket: Socket): void {
    this.accepted++;
    this.open++;
    socket.once('close', () => {
      this.open--;
      this.closed$.next();
    });
    this.#track(socket);
  }

  #track(socket: Socket): HttpConnection {
    const known = this.#sockets.get(socket);
    if (known) return known;
    const connection = new HttpConnection(socket, this.patience);
    this.#sockets.set(socket, connection);
    socket.once('close', () => this.#sockets.delete(socket));
    if (this.#isDraining) connection.drain();
    return connection;
  }

  #trackSession(session: Http2Session): void {
    // A session shows only a stand-in for its socket, whose methods are those of the real one.
    const connection = this.#track(session.socket.valueOf() as Socket);
    session.on('stream', (stream: Http2Stream) =>
      stream.on('close', () => connection.streamClosed()),
    );
    this.#sessions.add(session);
    session.once('close', () => this.#sessions.delete(session));
    if (this.#isDraining) this.#goAway(session);
  }

  /**
   * GOAWAY refuses the requests that are still on the wire, so a ping goes first: its answer comes
   * behind them. The protocol's own way is an early GOAWAY that refuses nothing, but Node ignores
   * new streams after that one too.
   */
  #goAway(session: Http2Session): void {
    if (session.destroyed) return;
    afterPoll(this.patience.idleMs)
      .pipe(takeUntil(fromEvent(session, 'close')))
      .subscribe(() => session.close());
    session.ping((error) => error || setImmediate(() => session.close()));
  }

  /** Node runs the handlers of pipelined requests even behind a response that ends the connection. */
  #withholdLateRequests(): () => void {
    const emit = this.server.emit.bind(this.server) as (...args: unknown[]) => boolean;
    const isLate = (request: IncomingMessage): boolean =>
      this.#sockets.get(request.socket)?.admits(request) === false;
    return override(this.server, 'emit', (event: string, ...args: unknown[]) => {
      const [request, reply] = args as [IncomingMessage, ServerResponse | Socket];
      if (!REQUEST_EVENTS.includes(event) || !isLate(request)) return emit(event, ...args);
      turnAway(request, reply);
      return false;
    });
  }

  /**
   * A server's `close` also drops its idle sockets and, in later versions of Node, closes its
   * sessions, which loses a request that is on its way. `net.Server`'s would not, but it leaves the
   * HTTP server's timer running for ever.
   */
  #closeListener(): void {
    if (!this.server.listening) return;
    const restorers = Array.from(this.#sessions, (session) => override(session, 'close', noop));
    this.server.close();
    for (const restore of restorers) restore();
  }
}

/**
 * Stands in for the application's listener. The client never sees this answer, as the connection
 * ends before it. It is there because Node stops reading once unsent answers pile up, which bounds
 * what a client can make us hold. An upgrade comes with its socket instead, whose errors Node no
 * longer handles.
 */
function turnAway(request: IncomingMessage, reply: ServerResponse | Socket): void {
  request.resume();
  if ('writeHead' in reply) reply.writeHead(503, { connection: 'close' }).end();
  else reply.on('error', noop);
}
