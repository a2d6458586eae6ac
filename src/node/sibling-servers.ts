import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { AddressInfo, Server, Socket } from 'node:net';
import { Observable } from 'rxjs';

const CHANNEL = 'net.server.socket';

/**
 * Emits each other server that has this one's handler and port, with its first connection. Fastify
 * makes such a one for the second address of `localhost`, and shows it to nobody.
 */
export function siblingsOf(server: Server): Observable<[Server, Socket]> {
  return new Observable((subscriber) => {
    const { port } = Object(server.address()) as Partial<AddressInfo>;
    const known = new WeakSet([server]);
    const hear = (message: unknown): void => {
      const { socket } = message as { socket: Socket & { server: Server } };
      const other = socket.server;
      if (known.has(other)) return;
      known.add(other);
      const handlers = server.listeners('request');
      const isShared = other.listeners('request').some((each) => handlers.includes(each));
      if (isShared && socket.localPort === port) subscriber.next([other, socket]);
    };
    subscribe(CHANNEL, hear);
    return () => unsubscribe(CHANNEL, hear);
  });
}
