import { StoreError } from '../errors.js';
import { VERSION } from './format.js';

const DENIED = 'The browser denies storage to this page. Allow the site to store data, and reload';
const CLOSED = 'The browser closed the database, as it does when storage is cleared';

/** By the name of the browser's error: the reason, and what its own message leaves unsaid. */
const FAULTS: Record<string, [StoreError['reason'], string?]> = {
  QuotaExceededError: ['full', "The site's storage quota is used up"],
  VersionError: [
    'incompatible',
    `Its format is newer than version ${VERSION}, which this release reads. Reload to get newer code`,
  ],
  NotFoundError: ['incompatible'],
  InvalidStateError: ['disconnected', CLOSED],
  AbortError: ['disconnected', CLOSED],
  SecurityError: ['other', DENIED],
};

export function storeError(queue: string, error: unknown): StoreError {
  if (error instanceof StoreError) return error;
  const [reason, advice] = FAULTS[(error as Error | null)?.name ?? ''] ?? ['other'];
  return new StoreError(queue, reason, advice ? new Error(advice, { cause: error }) : error);
}

class StorageCleared extends Error {}

/** Whether a wait may mend it. A cleared storage has lost the queue, which must not go unnoticed. */
export function isPassing({ reason, cause }: StoreError): boolean {
  // The standard keeps this name for faults that pass, such as Safari's loss of its storage process.
  if (reason === 'full' || (cause as Error | undefined)?.name === 'UnknownError') return true;
  return reason === 'disconnected' && !(cause instanceof StorageCleared);
}

export function clearedError(queue: string): StoreError {
  const advice =
    "The site's storage was cleared, with every item. To reconnect, reload or make a new queue.";
  return new StoreError(queue, 'disconnected', new StorageCleared(advice));
}

export function checkPlatform(queue: string): void {
  if ('indexedDB' in globalThis && globalThis.navigator?.locks) return;
  const advice = 'It needs IndexedDB and Web Locks: a browser, and a page from HTTPS or localhost.';
  throw new StoreError(queue, 'other', new Error(advice));
}
