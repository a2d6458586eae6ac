import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A way to the server on loopback, with the faults that a network has and the server lacks. */
export async function openRelay(serverUrl) {
  const sockets = new Set();
  const silenced = new Set();
  const relay = {
    url: '',
    /** New connections are reset, or are accepted and never answered. */
    mode: 'open' as 'open' | 'refusing' | 'silent',
    /** The answer to a statement that matches is lost, with its connection. */
    losesAnswerTo: undefined as RegExp,
    /** The connections that are open now pass nothing more, not even their end. */
    silence: () => sockets.forEach((socket) => silenced.add(socket)),
    reset: () => sockets.forEach((socket) => socket.destroy()),
    close: () => (server.close(), relay.reset()),
  };
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (near) => {
    if (relay.mode === 'refusing') return void near.destroy();
    const far = connect({ host: '127.0.0.1', port: new URL(serverUrl).port, noDelay: true });
    let isDoomed = false;
    near.on('data', (data) => (isDoomed ||= relay.losesAnswerTo?.test(data.toString())));
    far.on('data', () => isDoomed && near.destroy());
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      if (relay.mode === 'silent') silenced.add(from);
      const end = () => silenced.has(from) || to.end();
      from.on('data', (data) => silenced.has(from) || to.write(data));
      from.on('end', end).on('close', end);
      from.on('error', () => {});
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  relay.url = Object.assign(new URL(serverUrl), { port: server.address().port }).href;
  return relay;
}
