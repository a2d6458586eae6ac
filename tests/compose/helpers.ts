import { sleep } from '../../marble-tests/helpers';

/** Collects the warnings of a file's tests. One that a test does not `take` fails it. */
export function useWarnings() {
  const printed: string[] = [];
  let spy;
  beforeEach(() => {
    spy = jest.spyOn(console, 'warn').mockImplementation((text) => printed.push(text));
  });
  afterEach(() => {
    spy.mockRestore();
    expect(printed.splice(0)).toEqual([]);
  });
  return { take: () => printed.splice(0) };
}

export const range = (count, from = 0) => Array.from({ length: count }, (_, i) => from + i);

/** A source of numbers that counts how many were read. `pages` takes 1 ms for every hundred. */
export function counted(count = Infinity) {
  const source = {
    read: 0,
    *items() {
      for (let item = 0; item < count; item++) {
        source.read++;
        yield item;
      }
    },
    async *pages() {
      for (let item = 0; item < count; item++) {
        if (item % 100 === 0) await sleep(1);
        source.read++;
        yield item;
      }
    },
  };
  return source;
}
