import { typeOf } from './json.js';
import type { Codec } from './store.js';

/** Whether two bodies hold equal items, whatever the order of their properties. */
export function isSameItem<B>(codec: Codec<B>, first: B, second: B): boolean {
  try {
    return first === second || isEqual(codec.decode(first), codec.decode(second), new Map());
  } catch {
    // A stored body that cannot be read is not the item that was put.
    return false;
  }
}

/** @param pairs - The objects that are being compared already, since a clone may contain itself. */
function isEqual(a: unknown, b: unknown, pairs: Map<unknown, unknown>): boolean {
  if (Object(a) !== a || Object(b) !== b) return Object.is(a, b);
  if (pairs.get(a) === b) return true;
  pairs.set(a, b);
  const [ours, theirs] = [partsOf(a as object), partsOf(b as object)];
  const isAlike = typeOf(a) === typeOf(b) && ours.length === theirs.length;
  return isAlike && ours.every((part, at) => isEqual(part, theirs[at], pairs));
}

/**
 * What tells an object from another of its type. A file may be huge, so it goes by its name, size and
 * time. What cannot be looked into, as a bare `Blob`, is like nothing else.
 */
function partsOf(value: object): unknown[] | Uint8Array {
  if (value instanceof File) return [value.name, value.size, value.type, value.lastModified];
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (ArrayBuffer.isView(value))
    return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if (Symbol.iterator in value) return [...(value as Iterable<unknown>)];
  if (typeOf(value) === 'Date') return [Number(value)];
  if (typeOf(value) !== 'Object') return [Symbol()];
  return Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
}
