import { once } from 'node:events';
import { createServer } from 'node:http';
import { start } from '../node/process';

describe('the crawler', () => {
  const PAGES = 200;
  let server, origin, onRequest;

  // Each page links to 20 others, far more than the queue holds, and to another site.
  beforeEach(async () => {
    onRequest = (_page, respond) => respond();
    server = createServer((request, response) => {
      const page = Number(request.url.slice(1));
      const links = Array.from({ length: 20 }, (_, i) => `/${(page * 20 + i + 1) % PAGES}`);
      const html = [...links, 'mailto:nobody'].map((link) => `<a href="${link}">`).join('');
      onRequest(page, () => response.end(html), response);
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    origin = `http://127.0.0.1:${server.address().port}`;
  });
  afterEach(() => server.close().closeAllConnections());

  const pagesOf = (stdout, label) =>
    [...stdout.matchAll(new RegExp(`^${label} ${origin}/(\\d+)`, 'gm'))].map(([, page]) => +page);

  test('visits every page once, though its handlers fill their own queue', async () => {
    onRequest = (page, respond, response) => (page === 199 ? response.destroy() : respond());
    const { code, stdout, stderr } = await start('examples/crawler.ts', [`${origin}/0`]).ended;
    expect(pagesOf(stdout, 200).sort((a, b) => a - b)).toEqual([...Array(PAGES - 1).keys()]);
    expect([code, pagesOf(stdout, 'failed')]).toEqual([0, [199]]);
    expect(stderr).toMatch(/drained.*ok\n.* refused/);
  });

  test('on Ctrl+C accounts for every link that it has found', async () => {
    const crawler = start('examples/crawler.ts', [`${origin}/0`]);
    const held = [];
    onRequest = (page, respond) => {
      if (page === 0) respond();
      else if (held.push(respond) === 4) crawler.process.kill('SIGINT');
      else if (held.length > 4) respond();
      if (held.length === 4) setTimeout(() => held.slice(0, 4).forEach((each) => each()), 200);
    };
    const { code, stdout } = await crawler.ended;
    const [visited, postponed] = [pagesOf(stdout, 200), pagesOf(stdout, 'postponed')];
    const found = new Set(
      visited.flatMap((page) => Array.from({ length: 20 }, (_, i) => (page * 20 + i + 1) % PAGES)),
    );
    expect([...visited, ...postponed].sort()).toEqual([...found.add(0)].sort());
    expect([code, postponed.length > 0]).toEqual([130, true]);
  });

  test('says what it needs', async () => {
    const ending = await start('examples/crawler.ts', ['nonsense']).ended;
    expect(ending).toMatchObject({ code: 2, stderr: expect.stringMatching(/^Give the http/) });
  });
});

test.each([
  [[], 'checking 70 + savings 30 = 100'],
  [['--no-shield'], 'checking 70 + savings 20 = 90'],
])('an aborted transfer with %j leaves %s', async (args, books) => {
  const { code, stdout } = await start('examples/transfer.ts', args).ended;
  expect([code, stdout.split('\n')[0]]).toEqual([1, books]);
  expect(stdout).toContain('handed back: 1 interrupted, 2 queued');
});
