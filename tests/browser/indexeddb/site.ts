import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { build, type Plugin } from 'esbuild';

const withoutNode: Plugin = {
  name: 'without-node',
  setup(builder) {
    const path = join(__dirname, 'node-shim.js');
    builder.onResolve({ filter: /^(node:|(esbuild|jest-util|jest-message-util)$)/ }, () => ({
      path,
    }));
    builder.onResolve({ filter: /(-|postgres\/)client$/ }, () => ({ external: true }));
  },
};

async function bundle(file: string) {
  const { outputFiles } = await build({
    entryPoints: [join(__dirname, file)],
    bundle: true,
    write: false,
    keepNames: true,
    ignoreAnnotations: true,
    tsconfig: join(__dirname, '../../../tsconfig.json'),
    define: { __dirname: '""', global: 'globalThis' },
    plugins: [withoutNode],
  });
  return outputFiles[0].text;
}

/** Serves a page that runs `file`, on loopback, to the tests of this file. `api` gets `/api/…`. */
export function useSite(file: string, api?: RequestListener) {
  const site = {
    origin: '',
    script: '',
    /** Moves to another port, and so to another origin. */
    async move() {
      server.close().closeAllConnections();
      await once(server.listen(0, '127.0.0.1'), 'listening');
      site.origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    },
  };
  const server = createServer((request, response) => {
    const { url } = request;
    if (url.startsWith('/api/')) return api(request, response);
    response.setHeader(
      'content-type',
      `text/${url === '/page.js' ? 'javascript' : 'html'}; charset=utf-8`,
    );
    if (url === '/page.js') return void response.end(site.script);
    // An opaque origin, to which the browser denies all storage.
    if (url === '/sandboxed')
      response.setHeader('content-security-policy', 'sandbox allow-scripts');
    const body = url === '/elsewhere' ? '' : '<input type="file"><script src="/page.js"></script>';
    response.end(`<link rel="icon" href="data:,">${body}`);
  });
  beforeAll(async () => {
    site.script = await bundle(file);
    await site.move();
  });
  afterAll(() => server.close().closeAllConnections());
  return site;
}
