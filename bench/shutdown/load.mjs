// Keep-alive load on loopback, for the benchmark and for the tests.
import { Agent, request } from 'node:http';
import * as http2 from 'node:http2';
import { connect } from 'node:net';

const CLIENTS = 16;
const WARM_REQUESTS = 20;
const PIPELINES = 4;
/** In place of a status: the server's goodbye came first, and said that the request did not run. */
const TOO_LATE = 0;
const headers = { 'content-type': 'application/json' };

const clients = {
  agent() {
    const agent = new Agent({ keepAlive: true });
    const post = (url, body) =>
      new Promise((resolve, reject) => {
        request(url, { method: 'POST', agent, headers }, (response) => {
          response
            .on('end', () => resolve(response.statusCode))
            .on('error', reject)
            .resume();
        })
          .on('error', reject)
          .end(body);
      });
    return { post, close: () => agent.destroy() };
  },
  fetch() {
    async function post(url, body) {
      const response = await fetch(url, { method: 'POST', headers, body });
      await response.arrayBuffer();
      return response.status;
    }
    return { post, close() {} };
  },
  pipelined() {
    const lines = [];
    let turn = 0;
    function post(url, body) {
      const at = turn++ % PIPELINES;
      if (!lines[at]?.isOpen) lines[at] = pipeline(new URL(url));
      return lines[at].post(body);
    }
    return { post, close: () => lines.forEach(({ socket }) => socket.destroy()) };
  },
  http2() {
    let session;
    const post = (url, body) =>
      new Promise((resolve, reject) => {
        if (!session || session.closed || session.destroyed) {
          session = http2.connect(url).on('error', () => {});
        }
        const stream = session.request({ ':method': 'POST', ...headers });
        stream
          .on('response', (head) => resolve(head[':status']))
          .on('error', (error) =>
            stream.rstCode === http2.constants.NGHTTP2_REFUSED_STREAM
              ? resolve(TOO_LATE)
              : reject(error),
          )
          .on('close', () => reject(new Error('closed without an answer')))
          .resume()
          .end(body);
      });
    return { post, close: () => session.destroy() };
  },
};

/** One connection that sends without waiting for answers. Those must have no body. */
function pipeline({ hostname, port }) {
  const socket = connect({ host: hostname, port, noDelay: true }).setEncoding('latin1');
  const waiting = [];
  let unread = '';
  const line = {
    socket,
    isOpen: true,
    post: (body) =>
      new Promise((resolve, reject) => {
        waiting.push({ resolve, reject });
        socket.write(
          `POST / HTTP/1.1\r\nHost: load\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
        );
      }),
  };
  function fail(error) {
    line.isOpen = false;
    for (const { reject } of waiting.splice(0)) reject(error);
  }
  socket.on('error', fail).on('close', () => fail(new Error('closed without an answer')));
  socket.on('data', (text) => {
    const parts = (unread + text).split('\r\n\r\n');
    unread = parts.pop();
    for (const head of parts.filter((part) => part.startsWith('HTTP/1.1 '))) {
      waiting.shift().resolve(Number(head.split(' ')[1]));
      if (!/^connection: close/im.test(head)) continue;
      line.isOpen = false;
      for (const { resolve } of waiting.splice(0)) resolve(TOO_LATE);
    }
  });
  return line;
}

/**
 * Posts `{ id }` without pause from 16 clients, and calls `stop` once all are warm. A client ends
 * when its connection is refused, which is no error: nothing was sent, so any client may retry.
 * It also ends `lastsMs` after the stop, since some servers go on for as long as it does.
 */
export async function load(kind, url, stop, lastsMs = 10_000) {
  const { post, close } = clients[kind]();
  const acknowledged = [];
  const errors = [];
  let tooLate = 0;
  let nextId = 0;
  let cold = CLIENTS;
  let endsAt = Date.now() + 30_000;

  async function client() {
    for (let sent = 0; Date.now() < endsAt; sent++) {
      if (sent === WARM_REQUESTS && --cold === 0) {
        endsAt = Date.now() + lastsMs;
        stop();
      }
      const id = nextId++;
      try {
        const status = await post(url, JSON.stringify({ id }));
        if (status === 202) acknowledged.push(id);
        if (status === TOO_LATE) tooLate++;
      } catch (error) {
        const code = error.cause?.code ?? error.code ?? error.message;
        if (code === 'ECONNREFUSED') return;
        errors.push(code);
      }
    }
  }

  await Promise.all(Array.from({ length: CLIENTS }, client));
  close();
  if (cold > 0) throw new Error(`The server at ${url} failed before it was stopped: ${errors[0]}`);
  return { acknowledged, errors, tooLate };
}
