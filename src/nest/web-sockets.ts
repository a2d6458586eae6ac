import type { IncomingMessage } from 'node:http';
import type { Server, Socket } from 'node:net';
import { delay, fromEvent, takeUntil } from 'rxjs';
import type { Shutdown } from '../shutdown/shutdown.js';

/** The close frame of RFC 6455, with the code 1001: going away. */
const GOING_AWAY = Uint8Array.of(0x88, 0x02, 0x03, 0xe9);

/**
 * Tells the clients of a server's WebSockets to leave during the drain. Nest closes its gateways only
 * after that, and their adapters have no common way to do it sooner, so this speaks the protocol.
 *
 * @param idleMs - How long a gateway gets to answer, or to say its own goodbye.
 */
export function endWebSockets(server: Server, shutdown: Shutdown, idleMs: number): void {
  // With a listener, Node would no longer treat an upgrade as an ordinary request.
  if (server.listenerCount('upgrade') === 0) return;
  server.on('upgrade', ({ headers }: IncomingMessage, socket: Socket) => {
    if (headers.upgrade?.toLowerCase() !== 'websocket' || socket.destroyed) return;
    shutdown
      .phase$('requests')
      .pipe(delay(idleMs), takeUntil(fromEvent(socket, 'close')))
      .subscribe(() => socket.writable && socket.write(GOING_AWAY));
  });
}
