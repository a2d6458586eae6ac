import { check } from '../../support/checks.js';
import type { Codec } from '../store.js';

export interface ClonedBody {
  item: unknown;
  readonly latest?: string;
  /** Why there is no item, if the browser has lost it. */
  readonly loss?: DOMException;
}

function printable(_: string, value: unknown): unknown {
  if (typeof value === 'bigint') return String(value);
  if (value instanceof Map || value instanceof Set) return [...value];
  if (value instanceof Blob)
    return { name: (value as File).name, type: value.type, size: value.size };
  if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) return { size: value.byteLength };
  return value;
}

/** JSON, in which binary data is described and not spelled out. */
export function print({ item }: ClonedBody): string {
  try {
    return JSON.stringify(item, printable) ?? 'null';
  } catch {
    return '"an item that refers to itself"';
  }
}

function clone(item: unknown): unknown {
  try {
    return structuredClone(item);
  } catch (cause) {
    const message = `item must be a value that structured clone can hold. ${(cause as Error).message}`;
    throw new TypeError(message, { cause });
  }
}

export function cloneCodec<T>(latestBy: ((item: T) => string) | undefined): Codec<ClonedBody> {
  return {
    encode(item) {
      check(item !== undefined, 'item', 'a value that structured clone can hold', item);
      const latest = latestBy?.(item as T);
      check(!latestBy || typeof latest === 'string', "latestBy's result", 'a string', latest);
      return { item: clone(item), latest };
    },
    decode({ item, loss }) {
      if (loss) throw loss;
      return item;
    },
    print,
  };
}
