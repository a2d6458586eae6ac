/*
 * AMQP cannot change a message, so one is dead-lettered or put back as a copy. amqplib reads values that it
 * cannot write again, and properties that outgrow one frame end the whole connection. So a copy
 * keeps the properties and headers that are safe, and counts the rest.
 */
import { randomUUID } from 'node:crypto';
import type { Channel, Message } from 'amqplib';
import type { SafeOptions } from './channel.js';

export const RETURNS = 'x-rx-drain-returns';
export const REASON = 'x-rx-drain-reason';
export const ERROR = 'x-rx-drain-error';
export const STACK = 'x-rx-drain-stack';
export const ATTEMPTS = 'x-rx-drain-attempts';
const DROPPED = 'x-rx-drain-dropped';
/** Since RabbitMQ 4.3 only the first counts every return, such as one after a consumer timeout. */
const BROKER_RETURNS = ['x-acquired-count', 'x-delivery-count'];
/** What is told anew by each copy, or would send it elsewhere too. */
const UNCOPIED = new Set([
  RETURNS,
  REASON,
  ERROR,
  STACK,
  ATTEMPTS,
  DROPPED,
  ...BROKER_RETURNS,
  'CC',
  'BCC',
]);
/** Not `expiration` or `userId`, which would make the copy expire or be refused. */
const PROPERTIES = [
  'contentType',
  'contentEncoding',
  'priority',
  'correlationId',
  'replyTo',
  'timestamp',
  'type',
  'appId',
] as const;

const MAX_NAME_BYTES = 255;
const MIN_FRAME_BYTES = 4_096;
/** amqplib encodes headers in a buffer of this size, whatever the frame's. */
const MAX_HEADER_BYTES = 65_536;
/** For the frame's own fields, and the headers that the broker adds. */
const SPARE_BYTES = 512;

function count(header: unknown): number {
  return Number.isSafeInteger(header) ? Math.max(0, header as number) : 0;
}

export function idOf({ properties }: Message): string {
  return (properties.messageId as string | undefined) || randomUUID();
}

/** The returns that a copy carries from its original. */
export function carriedReturns({ properties }: Message): number {
  return count(properties.headers?.[RETURNS]);
}

export function returnsOf(message: Message): number {
  // On a first delivery, the broker's headers are whatever the producer wrote.
  if (!message.fields.redelivered) return carriedReturns(message);
  const counts = BROKER_RETURNS.map((name) => count(message.properties.headers?.[name]));
  return carriedReturns(message) + Math.max(1, ...counts);
}

export function copyOptions(
  channel: Channel,
  { properties }: Message,
  id: string,
  { [STACK]: stack, ...added }: { [STACK]?: string },
): SafeOptions {
  const { frameMax = MIN_FRAME_BYTES } = channel.connection as { frameMax?: number };
  // Bytes that are not UTF-8 grow threefold as they are read.
  const messageId = isName(id) ? id : id.slice(0, MAX_NAME_BYTES / 3);
  let room = Math.min(frameMax, MAX_HEADER_BYTES) - SPARE_BYTES - sizeOf([messageId, added]);
  let dropped = count(properties.headers?.[DROPPED]);
  const keep = (size: number): boolean => {
    const fits = size <= room;
    if (fits) room -= size;
    else dropped++;
    return fits;
  };
  const kept = PROPERTIES.map((name) => [name, properties[name]] as [string, unknown]).filter(
    ([, value]) => value !== undefined && keep(isName(String(value)) ? sizeOf(value) : Infinity),
  );
  const headers = Object.entries(properties.headers ?? {}).filter(
    (header) => !UNCOPIED.has(header[0]) && keep(sizeOfField(header)),
  );
  // It is only an extra, so it takes no room from the producer's headers.
  if (stack && sizeOfField([STACK, stack]) <= room) headers.push([STACK, stack]);
  if (dropped > 0) headers.push([DROPPED, dropped]);
  return {
    ...Object.fromEntries(kept),
    persistent: true,
    mandatory: true,
    messageId,
    headers: { ...Object.fromEntries(headers), ...added },
  };
}

function isName(text: string): boolean {
  return Buffer.byteLength(text) <= MAX_NAME_BYTES;
}

function sizeOfField([name, value]: [string, unknown]): number {
  return isName(name) ? 1 + Buffer.byteLength(name) + sizeOf(value) : Infinity;
}

/** At least the bytes that amqplib writes for a value, or Infinity if it cannot write it. */
function sizeOf(value: unknown): number {
  if (typeof value === 'string' || Buffer.isBuffer(value)) return 5 + Buffer.byteLength(value);
  if (typeof value === 'number') {
    return Math.abs(value) < (Number.isInteger(value) ? 2 ** 63 : 2 ** 50) ? 9 : Infinity;
  }
  if (typeof value !== 'object' || value === null) return 9;
  if (Array.isArray(value)) return value.reduce<number>((sum, item) => sum + sizeOf(item), 5);
  if ('!' in value && !isTyped(value)) return Infinity;
  return Object.entries(value).reduce((sum, field) => sum + sizeOfField(field), 5);
}

/** amqplib reads two of AMQP's types as `{ '!': type, value }`, and takes any such table for one. */
function isTyped({ '!': type, value }: { '!': unknown; value?: unknown }): boolean {
  const isBelow = (number: unknown, bits: number): boolean =>
    Number.isInteger(number) && (number as number) >= 0 && (number as number) < 2 ** bits;
  if (type === 'timestamp') return isBelow(value, 63);
  const { places, digits } = Object(value) as Record<string, unknown>;
  return type === 'decimal' && isBelow(places, 8) && isBelow(digits, 32);
}
