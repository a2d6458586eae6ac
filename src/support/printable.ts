/** Escapes control characters, so that a name cannot add a line or drive a terminal. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Names a piece of work, as in `task import`. A stage's default name would only repeat its kind. */
export function titleOf(kind: string, name: string): string {
  return kind === 'stage' && name === 'stage' ? 'unnamed stage' : printable(`${kind} ${name}`);
}

/** Shortens a text, visibly, and never inside a character. */
export function cut(text: string, length: number): string {
  if (text.length <= length) return text;
  return `${text.slice(0, Math.max(0, length - 3)).replace(/\p{Cs}$/u, '')}...`;
}

const MAX_LENGTH = 1_000;
/** Of a message that has a code or causes to follow it. */
const MAX_PART_LENGTH = 300;
const MAX_STACK_LENGTH = 3_000;
/** How many errors of one chain of causes, or of one `AggregateError`, are looked at. */
const MAX_ERRORS = 5;
/** A line of V8's stack, or of Firefox's and Safari's. */
const FRAME = /^ +at |^[^@]*@.*:\d+$/;

/**
 * A reason or an error on one line, with its code and its causes. An object other than an error
 * might hold an item, so it is not shown. With `stack`, the error's frames follow, a line each.
 */
export function summarize(value: unknown, { stack = false } = {}): string {
  const line = cut(printable(describe(value, new Set()).slice(0, MAX_LENGTH + 1)), MAX_LENGTH);
  if (!stack || !isError(value)) return line;
  // V8's stack begins with the message, which may be of any length.
  const frames = text(value, 'stack').replace(`: ${text(value, 'message')}`, '');
  const lines = frames.slice(0, MAX_LENGTH + MAX_STACK_LENGTH).split('\n');
  const trace = lines.filter((frame) => FRAME.test(frame)).map(printable);
  return cut([line, ...trace].join('\n'), MAX_LENGTH + MAX_STACK_LENGTH);
}

/** Unlike `instanceof`, this knows the errors of other realms. A browser's own may have no stack. */
export function isError(value: unknown): value is Error {
  return typeof read(value, 'stack') === 'string' || isDomException(value) || isNamedError(value);
}

/** Angular's `HttpErrorResponse` has no stack. Any other object may be a user's data, and is not shown. */
function isNamedError(value: unknown): boolean {
  return text(value, 'name').includes('Error') && text(value, 'message') !== '';
}

function isDomException(value: unknown): boolean {
  return read(value, Symbol.toStringTag) === 'DOMException';
}

/** A value, its cause, the cause of that, and so on. */
export function causesOf(value: unknown): unknown[] {
  const chain = [value];
  while (chain.length < MAX_ERRORS && isError(chain.at(-1))) {
    const cause = read(chain.at(-1), 'cause');
    if (cause === undefined || chain.includes(cause)) break;
    chain.push(cause);
  }
  return chain;
}

function describe(value: unknown, seen: Set<unknown>): string {
  const chain = causesOf(value);
  let line = '';
  for (const link of chain) {
    if (seen.has(link) && line !== '') continue;
    const part = describeOne(link, seen, chain.length > 1);
    // Many a wrapper quotes its cause.
    if (line === '') line = part;
    else if (!isError(link) || !line.includes(part)) line += `, caused by ${part}`;
  }
  return line;
}

function describeOne(value: unknown, seen: Set<unknown>, isPart: boolean): string {
  if (Object(value) !== value) return String(value);
  if (!isError(value)) return 'an object';
  const [name, message] = [text(value, 'name'), text(value, 'message')];
  // A DOMException's code is an old number for its name.
  const code = isDomException(value) ? '' : text(value, 'code');
  const isNew = !seen.has(value) && seen.size < MAX_ERRORS ** 2;
  seen.add(value);
  const tail =
    (message.includes(code) ? '' : ` (${code})`) +
    (name === 'AggregateError' && isNew ? describeAll(read(value, 'errors'), seen) : '');
  const head = message === '' ? name : `${name}: ${message}`;
  return (isPart || tail !== '' ? cut(head, MAX_PART_LENGTH) : head) + tail;
}

function describeAll(errors: unknown, seen: Set<unknown>): string {
  if (!Array.isArray(errors) || errors.length === 0) return '';
  const parts = errors.slice(0, MAX_ERRORS).map((error) => describe(error, seen));
  if (errors.length > MAX_ERRORS) parts.push(`and ${errors.length - MAX_ERRORS} more`);
  return ` [${parts.join('; ')}]`;
}

function text(value: unknown, key: PropertyKey): string {
  const field = read(value, key);
  return typeof field === 'string' || typeof field === 'number' ? String(field) : '';
}

/** A getter that throws must not cost the report of everything else. */
function read(value: unknown, key: PropertyKey): unknown {
  try {
    return (value as Record<PropertyKey, unknown> | undefined)?.[key];
  } catch {
    return undefined;
  }
}
