// A WebSocket never ends by itself, so each is told to leave in the `requests` phase. `phase$` also
// tells a socket whose handshake ends during the drain. Fastify's own `close` would come too late,
// since resources close last. With plain `ws`, put the same listener on your `WebSocketServer`.
import websocket from '@fastify/websocket';
import fastify from 'fastify';
import type { Shutdown } from 'rx-drain';
import { drainServer } from 'rx-drain/node';

export async function createApp(shutdown: Shutdown) {
  const app = fastify();
  await app.register(websocket);
  app.get('/echo', { websocket: true }, (socket) => {
    socket.on('message', (message) => socket.send(message));
  });

  app.websocketServer.on('connection', (socket) => {
    const goodbye = shutdown.phase$('requests').subscribe(() => socket.close(1001, 'restarting'));
    socket.on('close', () => goodbye.unsubscribe());
  });
  drainServer(app.server, shutdown);
  shutdown.defer('fastify', () => app.close());
  return app;
}
