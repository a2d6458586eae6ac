import { parseArgs } from 'node:util';
import { printable } from '../support/printable.js';
import { top, type Terminal, type TopOptions } from './top.js';

const HELP = `Usage: rx-drain top URL [--once] [--json]

Shows the stages of a running service, and what its shutdown is waiting for.

  URL         where the service serves statusHandler, as in http://127.0.0.1:9090
              (/status is added to a URL that has no path)
  --once      print one table and exit; it takes a second, to measure the rates
  --json      print each status as a line of JSON
  -h, --help  print this help

Output is plain text when piped, and has no colour if NO_COLOR is set.
Exit codes: 0 shown, or the service has ended; 1 no status at URL; 2 wrong usage.
`;

/** Runs the command. @returns Its exit code. */
export async function run(args: string[], terminal: Terminal): Promise<number> {
  let options;
  try {
    options = parse(args);
  } catch (error) {
    terminal.stderr.write(`${printable((error as Error).message)}\nSee rx-drain --help.\n`);
    return 2;
  }
  if (options !== 'help') return top(options, terminal);
  terminal.stdout.write(HELP);
  return 0;
}

function parse(args: string[]): TopOptions | 'help' {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      once: { type: 'boolean', default: false },
      json: { type: 'boolean', default: false },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) return 'help';
  const [command, address, ...rest] = positionals;
  if (command === undefined) throw new Error('A command is missing: rx-drain top URL.');
  if (command !== 'top') throw new Error(`There is no command "${command}"; there is "top".`);
  if (address === undefined || rest.length > 0) {
    throw new Error('top takes one URL: where the service serves statusHandler.');
  }
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new Error(`The URL must be like http://HOST:PORT or https://HOST; got "${address}".`);
  }
  if (url.username || url.password) throw new Error('The URL must not hold a user or a password.');
  if (url.pathname === '/') url.pathname = '/status';
  return { url, once: values.once, json: values.json };
}
