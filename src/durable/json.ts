/* Items as JSON text, for every store but IndexedDB. What JSON would lose in silence is refused. */
import { check } from '../support/checks.js';
import { cut } from '../support/printable.js';
import { tooLarge } from './errors.js';
import type { Codec } from './store.js';

const MAX_BYTES = 64 * 2 ** 20;
/** Well within what the parsers of JavaScript and PostgreSQL can follow on their stacks. */
const MAX_DEPTH = 1_000;
const utf8 = new TextDecoder('utf-8', { fatal: true });

type JsonBody = string | Uint8Array;

/** A value that JSON cannot hold, and the keys that lead to it, innermost first. */
interface Loss {
  what: string;
  keys: (string | number)[];
}

const lossOf = (what: string): Loss => ({ what, keys: [] });

/** @param holders - The objects on the way to the value. */
function findLoss(value: unknown, holders: unknown[]): Loss | undefined {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return undefined;
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : lossOf(String(value));
  if (typeof (value as Date | undefined)?.toJSON === 'function') {
    const isInvalid = typeOf(value) === 'Date' && Number.isNaN((value as Date).getTime());
    if (isInvalid) return lossOf('an invalid Date');
    const standIn: unknown = (value as Date).toJSON();
    // To return nothing is how a value asks to be left out.
    if (standIn !== value) return standIn === undefined ? undefined : findLoss(standIn, holders);
  }
  if (typeof value !== 'object') return lossOf(`a value of type ${typeof value}`);
  const isArray = Array.isArray(value);
  if (!isArray && value.constructor !== Object && typeOf(value) !== 'Object') {
    return lossOf(`a value of type ${typeOf(value)}`);
  }
  if (holders.includes(value)) return lossOf('an object that contains itself');
  if (holders.push(value) > MAX_DEPTH) throw tooLarge(`${MAX_DEPTH} nested levels`, holders[0]);
  const parts: unknown[] = isArray ? value : Object.values(value);
  for (let at = 0; at < parts.length; at++) {
    // A property that is left out reads as `undefined` again. In an array it would become `null`.
    const loss = parts[at] === undefined && !isArray ? undefined : findLoss(parts[at], holders);
    loss?.keys.push(isArray ? at : (Object.keys(value)[at] as string));
    if (loss) return loss;
  }
  holders.pop();
  return undefined;
}

/** Unlike `instanceof`, it also tells the objects of another realm. */
export function typeOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1);
}

function refusalOf({ what, keys }: Loss): TypeError {
  const steps = keys.map((key) =>
    /^[a-z_$][\w$]*$/i.test(String(key)) ? `.${key}` : `[${JSON.stringify(key)}]`,
  );
  const place = cut(`item${steps.reverse().join('')}`, 200);
  return new TypeError(`${place} must be a value that JSON can hold; got ${what}.`);
}

function stringify(item: unknown): string {
  const body = JSON.stringify(item) as string | undefined;
  check(body !== undefined, 'item', 'a value that JSON can hold', item);
  // No UTF-16 unit takes more than three bytes.
  const fits = body.length * 3 <= MAX_BYTES || new Blob([body]).size <= MAX_BYTES;
  if (!fits) throw tooLarge(`${MAX_BYTES / 2 ** 20} MiB of JSON`, item);
  return body;
}

function decode(body: JsonBody): unknown {
  return JSON.parse(typeof body === 'string' ? body : utf8.decode(body));
}

export const JSON_CODEC: Codec<JsonBody> = {
  encode(item) {
    const loss = findLoss(item, []);
    if (loss) throw refusalOf(loss);
    return stringify(item);
  },
  decode,
  print: (body) => body.toString(),
};
