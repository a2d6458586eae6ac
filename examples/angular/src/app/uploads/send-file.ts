import type { HttpClient } from '@angular/common/http';
import { EMPTY, expand, map, timeout, type Observable } from 'rxjs';
import { USUAL_BYTES, type Upload } from './upload';

const MAX_PART_BYTES = 1_000_000;
const PART_TIMEOUT_MS = 30_000;

/**
 * Sends a file in parts, and emits the share of it that the server has confirmed. Each answer says
 * where to go on, so a repeat skips what has arrived already.
 *
 * @param workMs - How long the example's server should take over the whole file.
 */
export function sendFile(http: HttpClient, upload: Upload, workMs: number): Observable<number> {
  const { key, file, number } = upload;
  const partBytes = Math.min(MAX_PART_BYTES, Math.ceil(file.size / 8));
  const ms = Math.round((workMs * partBytes) / (number ? USUAL_BYTES : file.size || 1));
  const sendPart = (offset: number) =>
    http
      .post<{ offset: number }>('/api/uploads', file.slice(offset, offset + partBytes), {
        params: { ms },
        headers: {
          'Idempotency-Key': key,
          'Upload-Name': encodeURIComponent(file.name),
          'Upload-Length': String(file.size),
          'Upload-Offset': String(offset),
        },
      })
      .pipe(timeout(PART_TIMEOUT_MS));

  return sendPart(0).pipe(
    expand(({ offset }) => (offset < file.size ? sendPart(offset) : EMPTY)),
    map(({ offset }) => (file.size ? offset / file.size : 1)),
  );
}
