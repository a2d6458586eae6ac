import { setTimeout as sleep } from 'node:timers/promises';
import { printable } from '../support/printable.js';
import { fit, paint, redraw, type ScreenLine } from './screen.js';
import { readStatus, type Sample } from './status.js';
import { describeCounts, view } from './view.js';

export interface TopOptions {
  url: URL;
  once: boolean;
  json: boolean;
}

/** What the command uses of `process`. */
export interface Terminal {
  stdout: { write(text: string): unknown; isTTY?: boolean; rows?: number; columns?: number };
  stderr: { write(text: string): unknown };
  env: Record<string, string | undefined>;
}

const RUNNING_INTERVAL_MS = 1_000;
const STOPPING_INTERVAL_MS = 250;

/** Shows a service's status until it ends. @returns The exit code. */
export async function top({ url, once, json }: TopOptions, terminal: Terminal): Promise<number> {
  const { stdout, stderr, env } = terminal;
  const isScreen = stdout.isTTY === true && env.TERM !== 'dumb' && !json;
  const isLive = isScreen && !once;
  const hasColour = isScreen && !env.NO_COLOR;
  const columns = (): number => (isLive && stdout.columns) || Infinity;
  const say = (text: string): void => void stderr.write(`${printable(text)}\n`);
  const show = (lines: ScreenLine[]): void => {
    const fitted = isLive ? fit(lines, stdout.rows || Infinity, columns()) : lines;
    const texts = fitted.map((line) => paint(line, hasColour));
    stdout.write(isLive ? redraw(texts) : `${texts.join('\n')}\n${once || json ? '' : '\n'}`);
  };

  const first = await readStatus(url);
  if ('why' in first) {
    say(`Cannot read the status at ${url.href}: ${first.why}.`);
    say('Check that the service is running, and that it serves statusHandler at this address.');
    return 1;
  }
  if (once) {
    if (json) show([{ text: JSON.stringify(first.status) }]);
    else {
      const second = await next(url, first);
      show('why' in second ? view(first, undefined) : view(second, first));
    }
    return 0;
  }

  // Scrolls what is on the screen out of the way, so that drawing overwrites none of it.
  if (isLive) stdout.write('\n'.repeat(stdout.rows ?? 0));
  for (let sample = first, previous: Sample | undefined; ;) {
    const { state, phase, totals } = sample.status;
    const lines = view(sample, previous, columns());
    show(json ? [{ text: JSON.stringify(sample.status) }] : lines);
    if (state === 'stopped') {
      say(`The service has ended its shutdown. Items: ${describeCounts(totals)}.`);
      return 0;
    }
    let result, said;
    while ('why' in (result = await next(url, sample))) {
      if (result.isRefused) {
        say(`The service has ended: nothing listens at ${url.host} any more.`);
        const where = phase ? ` in the ${phase} phase` : '';
        say(`It was last seen ${state}${where}.`);
        say('For the outcome, see its log or its exit code.');
        return 0;
      }
      const text = `The service is unreachable: ${result.why}. Trying again.`;
      if (isLive) show([{ text, style: 'red' }, { text: 'Last seen:' }, ...lines]);
      else if (text !== said) say(text);
      said = text;
    }
    [previous, sample] = [sample, result];
  }
}

async function next(url: URL, { status }: Sample): ReturnType<typeof readStatus> {
  await sleep(status.state === 'running' ? RUNNING_INTERVAL_MS : STOPPING_INTERVAL_MS);
  return readStatus(url);
}
