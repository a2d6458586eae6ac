// Crawls one site, four pages at a time. Usage: node --import tsx examples/crawler.ts URL
//
// Its handlers feed their own queue. If they awaited `put`, then once the queue was full every
// worker would wait for room that only a worker can make. So they `offer`, and when the queue is
// full they visit the page themselves.
import { WorkQueue, formatReport, type Shutdown } from 'rx-drain';
import { runJob } from 'rx-drain/node';

const MAX_PAGES = 10_000;

const start = URL.parse(process.argv[2] ?? '');
if (!start?.protocol.startsWith('http')) {
  console.error('Give the http(s) URL to start from: node --import tsx examples/crawler.ts URL');
  process.exit(2);
}

const seen = new Set([start.href]);
const postpone = (url: string) => console.log(`postponed ${url}`);
const pages = new WorkQueue<string>({
  capacity: 8,
  name: 'pages',
  onAbandon: (items) => items.forEach(({ item }) => postpone(item)),
});

/** Fetches a page, and returns its links into the same site that are new. */
async function visit(url: string, signal: AbortSignal): Promise<string[]> {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(10_000)]);
  const response = await fetch(url, { signal: limited, redirect: 'manual' });
  const html = await response.text();
  console.log(`${response.status} ${url}`);
  // A real crawler would use an HTML parser here.
  const targets = [...html.matchAll(/href="([^"#]+)/g)].map(([, target]) => target);
  return [...targets, response.headers.get('location') ?? url]
    .map((target) => URL.parse(target, url))
    .filter((link) => link?.origin === start!.origin)
    .map((link) => link!.href)
    .filter((link) => !seen.has(link) && seen.size < MAX_PAGES && seen.add(link));
}

async function crawl(page: string, signal: AbortSignal, shutdown: Shutdown): Promise<void> {
  const mine = [page];
  for (let url; (url = mine.pop());) {
    try {
      for (const link of await visit(url, signal)) {
        const answer = pages.offer(link);
        if (answer === 'full') mine.push(link);
        if (answer === 'closed') postpone(link);
      }
    } catch (error) {
      if (!signal.aborted) console.log(`failed ${url}: ${(error as Error).cause ?? error}`);
      // The queue hands back its own item.
      else if (url !== page) postpone(url);
    }
    if (shutdown.state !== 'running') mine.splice(0).forEach(postpone);
  }
  signal.throwIfAborted();
}

pages.offer(start.href);
runJob(
  (shutdown) => {
    void pages.join().then(() => pages.close());
    return pages.consume((page, { signal }) => crawl(page, signal, shutdown), { concurrency: 4 });
  },
  { graceMs: 5_000, onReport: (report) => console.error(formatReport(report)) },
);
