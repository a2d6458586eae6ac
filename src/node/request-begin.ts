import type { Socket } from 'node:net';

interface Parser {
  constructor: { kOnMessageBegin: number };
  [slot: number]: (() => void) | null;
}

/**
 * Calls `listener` at the first byte of each HTTP/1 request on a socket.
 *
 * Node has no public event for that, and a count of bytes cannot tell half a request from an empty
 * line between two. So this uses the hook on the socket's parser, which a server leaves free and
 * clears when the socket is done. The tests of half a request fail if that changes.
 *
 * @returns Whether the socket speaks HTTP/1.
 */
export function onRequestBegin(socket: Socket, listener: () => void): boolean {
  const { parser } = socket as { parser?: Parser | null };
  if (!parser) return false;
  const slot = parser.constructor.kOnMessageBegin;
  const other = parser[slot];
  parser[slot] = () => {
    other?.call(parser);
    listener();
  };
  return true;
}
