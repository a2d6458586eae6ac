/*
 * Whether the kernel still holds data that a client has not received. Node counts data as written once
 * the kernel has it, and a container's end would drop it there. Only Linux tells, in /proc.
 */
import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { now } from '../support/clock.js';

/** The tables list every socket of the machine, so those that ask together share one reading. */
const FRESH_MS = 50;
/** The two ports, and a send queue that is not empty. A FIN takes one place in it. */
const BUSY = /:([\dA-F]{4}) [\dA-F]+:([\dA-F]{4}) [\dA-F]{2} (?!0000000[01])[\dA-F]{8}:/g;

let latest = { at: -Infinity, busy: new Set<string>() };

function busyIn(table: string): string[] {
  try {
    const rows = readFileSync(`/proc/net/${table}`, 'latin1').matchAll(BUSY);
    return [...rows].map(([, local, remote]) => `${Number(`0x${local}`)} ${Number(`0x${remote}`)}`);
  } catch {
    return [];
  }
}

/** @param since - A time after the socket's last write. An earlier reading would miss that. */
export function hasUndelivered({ localPort, remotePort }: Socket, since: number): boolean {
  if (latest.at <= since || now() - latest.at > FRESH_MS) {
    latest = { busy: new Set(['tcp', 'tcp6'].flatMap(busyIn)), at: now() };
  }
  return latest.busy.has(`${localPort} ${remotePort}`);
}
