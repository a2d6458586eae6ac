/** A first-in, first-out array. `Array.prototype.shift` takes linear time on long arrays. */
export class Fifo<T> {
  private values: T[];
  private start = 0;

  constructor(values: T[] = []) {
    this.values = values;
  }

  get size(): number {
    return this.values.length - this.start;
  }

  get first(): T | undefined {
    return this.values[this.start];
  }

  at(index: number): T | undefined {
    return this.values[this.start + index];
  }

  push(value: T): void {
    this.values.push(value);
  }

  /** There must be a value. */
  shift(): T {
    const value = this.values[this.start++] as T;
    if (this.start >= this.size) {
      this.values = this.toArray();
      this.start = 0;
    }
    return value;
  }

  toArray(): T[] {
    return this.values.slice(this.start);
  }
}
