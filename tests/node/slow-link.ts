import { once } from 'node:events';
import * as http from 'node:http';
import * as http2 from 'node:http2';
import * as https from 'node:https';
import { connect, createServer, type AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

const psk = Buffer.alloc(32, 1);
const tls = { ciphers: 'PSK+HIGH', maxVersion: 'TLSv1.2' } as const;
/** TLS with a pre-shared key, which needs no certificate. */
export const serverTls = { ...tls, pskCallback: () => psk };
export const clientTls = {
  ...tls,
  pskCallback: () => ({ psk, identity: 'test' }),
  checkServerIdentity: () => undefined,
};

/** A relay for one connection, which passes on the server's bytes at a steady rate. */
export async function slowLink(port: number, bytesPerMs: number) {
  const relay = createServer({ allowHalfOpen: true }, (near) => {
    const far = connect({ port, host: '127.0.0.1', allowHalfOpen: true });
    far.on('data', (bytes) => {
      near.write(bytes);
      far.pause();
      setTimeout(() => far.resume(), bytes.length / bytesPerMs);
    });
    far.on('end', () => near.end()).on('error', () => near.destroy());
    near.on('error', () => far.destroy()).pipe(far);
    relay.close();
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  return (relay.address() as AddressInfo).port;
}

async function getOverHttp1(url: string) {
  const { get } = url.startsWith('https') ? https : http;
  const [response] = await once(get(url, { ...clientTls, agent: false }), 'response');
  return buffer(response);
}

/** With a window of 4 MiB, as a browser has, so that the server can write all at once. */
async function getOverHttp2(url: string) {
  const initialWindowSize = 4 * 2 ** 20;
  const session = http2.connect(url, { ...clientTls, settings: { initialWindowSize } });
  await once(session, 'connect');
  session.on('error', () => {}).setLocalWindowSize(initialWindowSize);
  return buffer(session.request({ ':path': '/' }));
}

export const PROTOCOLS = {
  'HTTP/1': { scheme: 'http', create: () => http.createServer(), get: getOverHttp1 },
  'HTTP/1 with TLS': {
    scheme: 'https',
    create: () => https.createServer(serverTls),
    get: getOverHttp1,
  },
  'HTTP/2': { scheme: 'http', create: () => http2.createServer(), get: getOverHttp2 },
  'HTTP/2 with TLS': {
    scheme: 'https',
    create: () => http2.createSecureServer(serverTls),
    get: getOverHttp2,
  },
};
