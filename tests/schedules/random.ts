/** Seeded choices. Neighbouring seeds give unrelated sequences. */
export class Random {
  private state: number;

  constructor(seed: number) {
    this.state = mix(seed);
  }

  /** From 0 up to, and without, 1. */
  next() {
    this.state = (this.state + 0x9e3779b9) | 0;
    return mix(this.state) / 2 ** 32;
  }

  int(min: number, max: number) {
    return min + Math.floor(this.next() * (max - min + 1));
  }

  /** Name a choice twice to make it twice as likely. */
  pick<const T>(choices: readonly T[]) {
    return choices[this.int(0, choices.length - 1)] as T;
  }

  maybe<T>(chance: number, make: () => T) {
    return this.next() < chance ? make() : undefined;
  }

  flag(chance: number) {
    return this.next() < chance || undefined;
  }

  list<T>(min: number, max: number, make: () => T) {
    const list: T[] = [];
    for (let left = this.int(min, max); left > 0; left--) list.push(make());
    return list;
  }
}

/** Spreads each bit of a 32-bit number over all of them. */
export function mix(value: number) {
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (value ^ (value >>> 16)) >>> 0;
}
