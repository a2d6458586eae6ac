import { Acknowledger } from '../../../src/engine/acknowledger';
import { Entry } from '../../../src/engine/entry';
import { Ledger } from '../../../src/engine/ledger';

const holder = { remove() {} };
const ledgerOf = (capacity = 4, maxBytes = Infinity, supervisor = undefined) =>
  new Ledger(capacity, maxBytes, { supervisor, soon: () => {} });
const ackOf = (traits = {}) => new Acknowledger(traits as never).retain();

function accept(ledger, label?, ack?) {
  const entry = ledger.entryFor('item', label, undefined);
  entry.ack = ack;
  ledger.accept(entry, 0);
  return entry;
}

function complete(ledger, entry) {
  ledger.start(entry, holder);
  ledger.complete(entry);
  return entry;
}

describe("a completed item's entry", () => {
  test.each([undefined, ackOf()])('serves the next item, and keeps nothing of the last', (ack) => {
    const ledger = ledgerOf();
    const entry = accept(ledger, undefined, ack);
    entry.note(ledger, 'a note');
    complete(ledger, entry);
    expect([entry.item, entry.ack, entry.noteBy(ledger)]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
    expect(ledger.entryFor('next', undefined, undefined)).toBe(entry);
  });

  test.each([
    ['a label', (ledger) => accept(ledger, { priority: 1 })],
    ['a wrapper', (ledger) => Object.assign(accept(ledger), { wrapper: (run) => run() })],
    [
      'a sender that may cancel',
      (ledger) => accept(ledger, undefined, ackOf({ isCancellable: 1 })),
    ],
  ])('is not used again if it had %s', (_, make) => {
    const ledger = ledgerOf();
    const entry = complete(ledger, make(ledger));
    expect(ledger.entryFor('next', undefined, undefined)).not.toBe(entry);
  });

  test.each([
    [{ priority: 1 }, undefined],
    [undefined, ackOf()],
  ])('does not serve an item that has a label or an origin', (label, origin) => {
    const ledger = ledgerOf();
    complete(ledger, accept(ledger));
    expect(ledger.entryFor('next', label, origin as never)).toMatchObject({ label, origin });
  });
});

test('each author has one note on an entry, and can take it back', () => {
  const authors = [{}, {}, {}];
  for (const leaving of authors) {
    const entry = new Entry('item');
    entry.forget(leaving);
    for (const value of ['old', 'new']) for (const author of authors) entry.note(author, value);
    entry.forget(leaving);
    const notes = authors.map((author) => entry.noteBy(author));
    expect(notes).toEqual(authors.map((author) => (author === leaving ? undefined : 'new')));
  }
});

test('the ledger counts the queued items that are waited for, and those that are tried alone', () => {
  const ledger = ledgerOf();
  const alone = Object.assign(ackOf(), { group: {} });
  const entries = [ackOf({ isAwaited: true }), alone, ackOf()].map((ack) =>
    accept(ledger, undefined, ack),
  );
  expect([ledger.awaited, ledger.alone]).toEqual([1, 1]);
  for (const entry of entries) ledger.start(entry, holder);
  expect([ledger.awaited, ledger.alone]).toEqual([0, 0]);
});

describe('the room', () => {
  test('grows with the capacity', () => {
    const ledger = ledgerOf(4);
    accept(ledger);
    ledger.resize(10);
    expect(ledger.room).toBe(9);
  });

  test('stays used up if the capacity grows while the bytes are at their limit', () => {
    const ledger = ledgerOf(4, 10);
    const entry = accept(ledger, { bytes: 10 });
    ledger.resize(10);
    expect(ledger.room).toBeLessThanOrEqual(0);
    ledger.start(entry, holder);
    expect(ledger.room).toBe(10);
  });

  test('is used up a second time by twice the bytes', () => {
    const ledger = ledgerOf(4, 10);
    accept(ledger, { bytes: 10 });
    expect(ledger.isFullTwice).toBe(false);
    accept(ledger, { bytes: 10 });
    expect(ledger.isFullTwice).toBe(true);
  });

  test('takes no notice of a label without a size', () => {
    const ledger = ledgerOf(4, 10);
    accept(ledger, { priority: 1 });
    expect([ledger.bytes, ledger.room]).toEqual([0, 3]);
  });
});

describe('a watcher', () => {
  test('that leaves hears no more, and the others go on hearing', () => {
    const [ledger, heard] = [ledgerOf(), []];
    const leaves = ['a', 'b'].map((name) => ledger.watch({ accepted: () => heard.push(name) }));
    leaves[0]();
    accept(ledger);
    expect([heard, ledger.isWatched]).toEqual([['b'], true]);
    leaves[1]();
    leaves[1]();
    expect(ledger.isWatched).toBe(false);
  });

  test.each([true, false])('that throws stops no other, and a shutdown hears of it', (hasOne) => {
    const [fault, warn, accepted] = [new Error('fault'), jest.fn(), jest.fn()];
    const ledger = ledgerOf(4, Infinity, hasOne ? { warn } : undefined);
    ledger.watch({
      accepted() {
        throw fault;
      },
    });
    ledger.watch({ accepted });
    accept(ledger);
    expect([accepted.mock.calls.length, warn.mock.calls]).toEqual([1, hasOne ? [[fault]] : []]);
  });
});
