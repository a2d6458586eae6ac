// One shared draft. An edit may replace only a text that its author had seen, so no clock is needed.
import express from 'express';
import { randomUUID } from 'node:crypto';
import { receive, refuse, slowly } from './work.mjs';

const MAX_LENGTH = 10_000;

/** `includes` is that of the edit which wrote it. See `Edit` in src/app/editor/edit.ts. */
let draft = { revision: randomUUID(), text: '', includes: {} };

/**
 * How many edits of each session have been saved. It outlives the text, because an edit whose
 * answer was lost may come again after another device has written over it. It gains an entry for
 * each session, so a real server would forget those that have long been silent.
 */
const savedEdits = new Map();

const isRepeat = (edit) =>
  Object.entries(edit.includes).every(([session, count]) => savedEdits.get(session) >= count);

const coversDraft = (edit) =>
  Object.entries(draft.includes).every(([session, count]) => edit.includes[session] >= count);

function isEdit(body) {
  const counts = Object.values(body?.includes ?? {});
  const hasCounts = counts.length > 0 && counts.every(Number.isInteger);
  return hasCounts && typeof body.text === 'string' && typeof body.revision === 'string';
}

/** @returns The status and the message to refuse it with, if any. */
function objectionTo(edit) {
  if (!isEdit(edit)) return [400, 'An edit needs text, revision and includes.'];
  if (edit.text.length > MAX_LENGTH) return [413, `A draft has up to ${MAX_LENGTH} characters.`];
  if (edit.revision === draft.revision || coversDraft(edit) || isRepeat(edit)) return;
  return [409, 'The draft has changed since this edit began.'];
}

function write({ text, includes }) {
  draft = { revision: randomUUID(), text, includes };
  for (const [session, count] of Object.entries(includes))
    savedEdits.set(session, Math.max(count, savedEdits.get(session) ?? 0));
}

function save(kind, edit, response) {
  const objection = objectionTo(edit);
  if (objection) return refuse(response, ...objection);
  // An edit can come twice, or after a beacon with a later one. It then changes nothing.
  if (!isRepeat(edit)) write(edit);
  receive(kind, edit);
  response.status(204).end();
}

export const draftApi = express
  .Router()
  .use(express.json({ limit: '1mb' }))
  // With `no-cache`, a browser would still use its stale copy for a page opened from the history.
  .get('/', (_request, response) =>
    response.set('Cache-Control', 'no-store').json({ revision: draft.revision, text: draft.text }),
  )
  .put('/', (request, response) => {
    const objection = objectionTo(request.body);
    if (objection) return refuse(response, ...objection);
    slowly(request, response, request.body, () => save('save', request.body, response));
  })
  .post('/beacon', (request, response) => save('beacon', request.body, response));
