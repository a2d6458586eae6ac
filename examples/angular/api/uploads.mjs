// Takes a file in parts, and keeps only its hash. Each answer says how many bytes the server has,
// and once it has them all, gives the hash as a receipt.
import express from 'express';
import { createHash } from 'node:crypto';
import { unescape } from 'node:querystring';
import { receive, refuse, slowly } from './work.mjs';

const MAX_KEYS = 10_000;

/** By idempotency key. A finished upload stays, so that a repeat of it is not stored again. */
const uploads = new Map();

function uploadOf(key, size) {
  if (!uploads.has(key)) uploads.set(key, { size, offset: 0, hash: createHash('sha256') });
  if (uploads.size > MAX_KEYS) uploads.delete(uploads.keys().next().value);
  return uploads.get(key);
}

const statusOf = ({ offset, sha256 } = { offset: 0 }) => ({ offset, sha256 });

function takePart(request, response) {
  const key = request.get('Idempotency-Key');
  const size = Number(request.get('Upload-Length'));
  const offset = Number(request.get('Upload-Offset'));
  const name = unescape(request.get('Upload-Name') ?? '');
  const part = request.body ?? Buffer.alloc(0);
  if (!key || !Number.isSafeInteger(size) || !(offset >= 0))
    return refuse(response, 400, 'Send Idempotency-Key, Upload-Length and Upload-Offset.');
  const upload = uploadOf(key, size);
  if (upload.size !== size || offset + part.length > size)
    return refuse(response, 422, `The upload with this key has ${upload.size} bytes.`);

  if (offset === 0) receive('begun', { name });
  slowly(request, response, { name }, () => {
    if (offset === upload.offset && !upload.sha256) {
      upload.hash.update(part);
      upload.offset += part.length;
      if (upload.offset === size) {
        upload.sha256 = upload.hash.digest('hex');
        receive('upload', { name, sha256: upload.sha256 });
      }
    }
    response.json(statusOf(upload));
  });
}

export const uploadsApi = express
  .Router()
  .get('/:key', (request, response) => response.set('Cache-Control', 'no-store').json(statusOf(uploads.get(request.params.key))))
  .post('/', express.raw({ type: () => true, limit: '1mb' }), takePart);
