/* Items as JSON text, for every store but IndexedDB. What JSON would lose in silence is refused. */
import { check } from '../support/checks.js';
import { cut } from '../support/printable.js';
import { tooLarge } from './errors.js';
import type { Codec } from './store.js';

const MAX_BYTES = 64 * 2 ** 20;
/** Well within what the parsers of JavaScript and PostgreSQL can follow on their stacks. */
const MAX_DEPTH = 1_000;
const utf8 = new TextDecoder('utf-8', { fatal: true });

type Body = string | Uint8Array;

/** The name of a value that JSON cannot hold, or nothing. */
function lossOf(value: unknown): string | undefined {
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : String(value);
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return undefined;
  if (typeof value !== 'object') return `a value of type ${typeof value}`;
  // Unlike `instanceof`, the tag also tells the objects of another realm.
  const tag = Object.prototype.toString.call(value);
  if (tag === '[object Object]' || tag === '[object Array]') return undefined;
  return `a value of type ${tag.slice('[object '.length, -1)}`;
}

/** @param path - The keys that lead to the value from the item. `holders` are the objects on the way. */
function checkValue(value: unknown, path: (string | number)[], holders: unknown[]): void {
  if (typeof (value as Date | undefined)?.toJSON === 'function') {
    const isDate = Object.prototype.toString.call(value) === '[object Date]';
    if (isDate && Number.isNaN((value as Date).getTime())) refuseAt(path, 'an invalid Date');
    return;
  }
  const loss = lossOf(value);
  if (loss) refuseAt(path, loss);
  if (typeof value !== 'object' || value === null) return;
  if (holders.includes(value)) refuseAt(path, 'an object that contains itself');
  if (holders.push(value) > MAX_DEPTH) throw tooLarge(`${MAX_DEPTH} nested levels`, holders[0]);
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const part = (value as Record<string, unknown>)[key];
    // A property that is left out reads as `undefined` again. In an array it would become `null`.
    if (typeof part === 'string' || (part === undefined && typeof key === 'string')) continue;
    path.push(key);
    checkValue(part, path, holders);
    path.pop();
  }
  holders.pop();
}

function refuseAt(path: (string | number)[], loss: string): never {
  const steps = path.map((key) =>
    /^[a-z_$][\w$]*$/i.test(String(key)) ? `.${key}` : `[${JSON.stringify(key)}]`,
  );
  const place = cut(`item${steps.join('')}`, 200);
  throw new TypeError(`${place} must be a value that JSON can hold; got ${loss}.`);
}

function stringify(item: unknown): string {
  const body = JSON.stringify(item) as string | undefined;
  check(body !== undefined, 'item', 'a value that JSON can hold', item);
  // No UTF-16 unit takes more than three bytes.
  const fits = body.length * 3 <= MAX_BYTES || new Blob([body]).size <= MAX_BYTES;
  if (!fits) throw tooLarge(`${MAX_BYTES / 2 ** 20} MiB of JSON`, item);
  return body;
}

function decode(body: Body): unknown {
  return JSON.parse(typeof body === 'string' ? body : utf8.decode(body));
}

export const JSON_CODEC: Codec<Body> = {
  encode(item) {
    checkValue(item, [], []);
    return stringify(item);
  },
  decode,
  print: (body) => body.toString(),
};
