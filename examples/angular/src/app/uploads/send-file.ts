import type { HttpClient } from '@angular/common/http';
import { EMPTY, expand, map, of, throwError, type Observable } from 'rxjs';
import { NO_RECEIPT, RequestError, answeredWithin } from '../network';
import { CANCELLED, USUAL_BYTES, type Upload } from './upload';

const MAX_PART_BYTES = 1_000_000;
const TIMEOUT_MS = 30_000;

/** How many bytes the server has. The hash is its receipt for the whole file. */
interface Status {
  offset: number;
  sha256?: string;
}

interface Sending {
  /** Whether the server may have some of the file already. */
  isRepeat: boolean;
  /** Asked between parts: only the answer to a part tells whether the server has kept it. */
  isCancelled: () => boolean;
  /** How long the example's server should take over the whole file. */
  workMs: number;
}

export function askStatus(http: HttpClient, key: string): Observable<Status> {
  return checked(http.get<Status | null>(`/api/uploads/${key}`));
}

/** Sends a file in parts, and emits the share that the server has. It completes on a receipt. */
export function sendFile(http: HttpClient, upload: Upload, sending: Sending): Observable<number> {
  const { key, file, number } = upload;
  const partBytes = Math.min(MAX_PART_BYTES, Math.ceil(file.size / 8));
  const ms = Math.round((sending.workMs * partBytes) / (number ? USUAL_BYTES : file.size || 1));
  const sendPart = (offset: number) =>
    checked(
      http.post<Status | null>('/api/uploads', file.slice(offset, offset + partBytes), {
        params: { ms },
        headers: {
          'Idempotency-Key': key,
          'Upload-Name': encodeURIComponent(file.name),
          'Upload-Length': String(file.size),
          'Upload-Offset': String(offset),
        },
      }),
      offset,
    );

  return (sending.isRepeat ? askStatus(http, key) : of<Status>({ offset: 0 })).pipe(
    expand(({ offset, sha256 }) => {
      if (sha256) return EMPTY;
      return sending.isCancelled() ? throwError(() => new Error(CANCELLED)) : sendPart(offset);
    }),
    map(({ offset }) => offset / (file.size || 1)),
  );
}

/** A proxy or a login page may answer 200 too, so the answer must be a status, and a new one. */
function checked(answer$: Observable<Status | null>, lastOffset?: number): Observable<Status> {
  return answer$.pipe(
    answeredWithin(TIMEOUT_MS),
    map((status) => {
      const isStatus = status && Number.isInteger(status.offset);
      if (isStatus && (status.sha256 || status.offset !== lastOffset)) return status;
      throw new RequestError(NO_RECEIPT, 200);
    }),
  );
}

/** For `retry.when`. What the server has refused, it would only refuse again. */
export function mayPass(error: unknown): boolean {
  if (!(error instanceof RequestError)) return false;
  return error.status < 400 || error.status >= 500 || [408, 429].includes(error.status);
}
