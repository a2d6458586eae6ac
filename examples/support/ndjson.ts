import { closeSync, openSync, readSync } from 'node:fs';

/** Looks at the first bytes of a file for a mistake that would spoil every line of it. */
export function whyNotNdjson(file: string, length: number): string | undefined {
  let head = Buffer.alloc(length);
  try {
    const descriptor = openSync(file, 'r');
    head = head.subarray(0, readSync(descriptor, head));
    closeSync(descriptor);
  } catch (error) {
    return (error as Error).message;
  }
  // JSON starts with an ASCII character, and half of that is zero in UTF-16.
  if (head.subarray(0, 4).includes(0)) return 'it looks like UTF-16. Save it as UTF-8.';
  const [first = '', second] = head.toString().trim().split('\n', 2);
  if (first.startsWith('[') && (second === undefined || !first.trimEnd().endsWith(']'))) {
    return "it looks like one JSON array. Put one record on each line, as jq -c '.[]' does.";
  }
  return undefined;
}
