export interface Upload {
  /** The item's id in the queue, and the idempotency key that makes the server store it once. */
  key: string;
  file: File;
  /** Only a made-up file has one. */
  number?: number;
}

/** The error of a file that the user has cancelled. */
export const CANCELLED = 'You cancelled it.';

/** Made-up files differ in size, so that they do not all finish together. */
export const USUAL_BYTES = 32_000;

export function uploadOf(file: File): Upload {
  return { key: crypto.randomUUID(), file };
}

export function makeUp(number: number): Upload {
  const bytes = new Uint8Array(USUAL_BYTES * (0.75 + ((number * 7) % 11) / 20));
  return { ...uploadOf(new File([bytes], `IMG_${String(number).padStart(3, '0')}`)), number };
}
