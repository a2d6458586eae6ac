import { isSameItem } from '../../src/durable/same-item';

const clones = { encode: (item) => item, decode: (item) => item, print: String };
const view = (byte) => new DataView(Uint8Array.of(byte).buffer);
const file = (lastModified) => new File(['text'], 'a.txt', { lastModified });

it.each([
  [true, view(1), view(1)],
  [false, view(1), view(2)],
  [true, new Map([['at', new Date(1)]]), new Map([['at', new Date(1)]])],
  [false, new Date(1), new Date(2)],
  [true, file(1), file(1)],
  [false, file(1), file(2)],
  [false, new Blob(['yes']), new Blob(['no!'])],
  [false, new DOMException('a'), new DOMException('b')],
])('takes two clones for one item only if it can tell: %#', (isSame, first, second) => {
  expect(isSameItem(clones, first, second)).toBe(isSame);
});
