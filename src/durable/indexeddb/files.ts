/* The files in an item. A private window stores only where a file is, so each is copied first. */

/** Replaces each file within a clone of an item, in place. */
function mapFiles(value: unknown, map: (file: Blob) => Blob, seen = new Set<unknown>()): unknown {
  if (value instanceof Blob) return map(value);
  if (Object(value) !== value || ArrayBuffer.isView(value) || seen.has(value)) return value;
  seen.add(value);
  const mapPart = (part: unknown): unknown => mapFiles(part, map, seen);
  if (value instanceof Map || value instanceof Set) {
    const entries = [...value.entries()];
    value.clear();
    for (const [key, part] of entries) {
      if (value instanceof Set) value.add(mapPart(part));
      else value.set(mapPart(key), mapPart(part));
    }
    return value;
  }
  for (const [key, part] of Object.entries(value as object)) {
    Reflect.set(value as object, key, mapPart(part));
  }
  return value;
}

export function filesIn(item: unknown): Blob[] {
  const files = new Set<Blob>();
  mapFiles(item, (file) => (files.add(file), file));
  return [...files];
}

/** By way of a stream, so that the browser can keep a large one out of memory. */
async function copyOf(file: Blob): Promise<Blob> {
  try {
    const parts = [await new Response(file.stream()).blob()];
    return file instanceof File ? new File(parts, file.name, file) : new Blob(parts, file);
  } catch (cause) {
    const advice = 'A file in the item may have been changed or deleted since it was chosen';
    throw new Error(advice, { cause });
  }
}

/** @param item - A clone, which it changes. */
export async function withFilesCopied(item: unknown): Promise<unknown> {
  const copies = new Map<Blob, Blob>();
  for (const file of filesIn(item)) copies.set(file, await copyOf(file));
  return copies.size > 0 ? mapFiles(item, (file) => copies.get(file) as Blob) : item;
}
