import { check } from '../support/checks.js';
import type { Codec, Store } from './store.js';

/** AMQP's limit for names and ids. Every backend keeps it, so that they can replace each other. */
const MAX_LABEL_BYTES = 255;
const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Drivers cut text at a NUL and replace lone surrogates, which would make distinct ids equal. */
export function checkLabel(option: string, value: string, maxBytes = MAX_LABEL_BYTES): void {
  const valid =
    typeof value === 'string' &&
    /^[^\p{Cc}\p{Cs}]+$/u.test(value) &&
    // No UTF-16 unit takes more than three bytes.
    (value.length * 3 <= maxBytes || new TextEncoder().encode(value).length <= maxBytes);
  const takes = `text of 1 to ${maxBytes} bytes with no control characters`;
  check(valid, option, takes, value, 'string');
}

const JSON_CODEC: Codec<string | Uint8Array> = {
  encode(item) {
    const body = JSON.stringify(item) as string | undefined;
    check(body !== undefined, 'item', 'a value that JSON can hold', item);
    return body;
  },
  decode: (body) => JSON.parse(typeof body === 'string' ? body : utf8.decode(body)),
  print: (body) => body.toString(),
};

export function codecOf(store: Store): Codec {
  return store.codec ?? JSON_CODEC;
}
