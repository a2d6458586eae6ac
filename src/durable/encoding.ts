import { check } from '../support/checks.js';
import { JSON_CODEC } from './json.js';
import type { Codec, Store } from './store.js';

/** AMQP's limit for names and ids. Every backend keeps it, so that they can replace each other. */
const MAX_LABEL_BYTES = 255;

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

export function codecOf(store: Store): Codec {
  return store.codec ?? JSON_CODEC;
}
