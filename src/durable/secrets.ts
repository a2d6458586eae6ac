import { isError } from '../support/printable.js';

const SECRETS: [RegExp, string][] = [
  // All of it goes: a URL that a driver refuses may be cut short, or have any password unescaped.
  [/\b((?:postgres(?:ql)?|rediss?|amqps?|libsql):\/\/)(?:.*@)?[^\s"]*/gi, '$1...'],
  [/(:\/\/)[^\s/]*@/g, '$1...@'],
  [/((?:password|secret|token)=)(?:'[^']*'|[^\s&"]+)/gi, '$1...'],
];

/**
 * Takes connection URLs and passwords out of a driver's error, its fields and its causes. It changes
 * the error itself, since loggers print all of those, and a copy would lose its class.
 */
export function hideSecrets(value: unknown, seen = new Set<unknown>()): unknown {
  if (typeof value === 'string') {
    return SECRETS.reduce((text, [secret, shown]) => text.replace(secret, shown), value);
  }
  if (seen.has(value) || !(isError(value) || Array.isArray(value))) return value;
  seen.add(value);
  // A DOMException inherits its message.
  for (const key of ['message', ...Object.getOwnPropertyNames(value)]) {
    const field: unknown = Reflect.get(value, key);
    const hidden = hideSecrets(field, seen);
    if (!Object.is(hidden, field)) Reflect.defineProperty(value, key, { value: hidden });
  }
  return value;
}
