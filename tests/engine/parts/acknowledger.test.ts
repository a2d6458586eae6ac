import { AckSource, whenAllAnswered } from '../../../src/engine/ack-source';
import { Acknowledger, acknowledgerOfBatch, afterAnswers } from '../../../src/engine/acknowledger';

const TRAITS = { takesFailure: true, isStrict: true, isCancellable: true, isAwaited: false };

/** An item that keeps all that it hears. It starts with one count. */
class Item extends Acknowledger {
  heard = [];
  constructor(traits = {}, parents?) {
    super({ ...TRAITS, ...traits }, parents);
    this.retain();
  }
  protected answer() {
    this.heard.push([this.outcome, this.why]);
  }
  filtered = () => this.heard.push('filtered');
  handedBack = () => this.heard.push('handedBack');
  failedInCompany = () => this.heard.push('failedInCompany');
}

/** A part of an item, which ends when it is cancelled. */
const part = (isOver = false) => {
  const cancel = jest.fn(() => (isOver = true));
  return { cancel, isOver: jest.fn(() => isOver), isRunning: () => false };
};

test.each([
  ['completed dropped', 'completed', undefined],
  ['abandoned completed', 'abandoned', 0],
  ['abandoned dropped', 'abandoned', 0],
  ['abandoned abandoned', 'abandoned', 0],
  ['abandoned failed', 'failed', 1],
  ['failed abandoned', 'failed', 0],
  ['failed failed', 'failed', 0],
])('parts that end as %s give the answer %s', (outcomes, outcome, why) => {
  const item = new Item();
  outcomes.split(' ').forEach((each, index) => item.note(each as never, index));
  item.release();
  expect(item.heard).toEqual([[outcome, why]]);
});

test('only the last count waits for the stage to finish its bookkeeping', () => {
  const [item, stage] = [new Item().retain(), { soon: jest.fn() }];
  item.releaseIn(stage);
  expect(stage.soon).not.toHaveBeenCalled();
  item.releaseIn(stage);
  expect(item.heard).toEqual([]);
  stage.soon.mock.calls[0][0]();
  expect(item.heard).toHaveLength(1);
});

describe('a batch', () => {
  test('of items that want no answer has no acknowledger', () => {
    expect(acknowledgerOfBatch([undefined, undefined])).toBeUndefined();
  });

  test.each(['filtered', 'handedBack'])('tells each member that it was %s', (event) => {
    const members = [new Item(), new Item()];
    acknowledgerOfBatch(members)[event]();
    expect(members.map(({ heard }) => heard)).toEqual([[event], [event]]);
  });

  test.each([
    ['failed', 'another item', ['failedInCompany']],
    ['failed', 'an item that wants no answer', ['failedInCompany']],
    ['failed', 'another part of the same', []],
    ['abandoned', 'another item', []],
  ])('that has %s, and holds an item and %s, tells that item %j', (outcome, other, heard) => {
    const item = new Item();
    const others = { 'another item': new Item(), 'another part of the same': item };
    acknowledgerOfBatch([item, others[other]]).note(outcome as never, 'why');
    expect(item.heard).toEqual(heard);
  });

  test('is taken once all of its members are, and not if one is not', () => {
    const answer = (...verdicts) => {
      const [listeners, heard] = [[], []];
      const whenTaken = (listener) => listeners.push(listener);
      const members = verdicts.map(() => Object.assign(new Item(), { whenTaken }));
      acknowledgerOfBatch(members).whenTaken((isTaken) => heard.push(isTaken));
      expect(heard).toEqual([]);
      verdicts.forEach((verdict, index) => listeners[index](verdict));
      return heard;
    };
    expect([answer(true, true), answer(false, true)]).toEqual([[true], [false]]);
  });

  test('puts off what waits for the answers until an outer batch has told all of its own', () => {
    const items = [new Item(), new Item(), new Item()];
    const seen = [];
    const look = () => seen.push(items.map(({ heard }) => heard.length));
    const inner = acknowledgerOfBatch(items.slice(0, 2));
    const outer = acknowledgerOfBatch([inner, items[2]]).retain();
    for (const item of items) item.release();
    jest.spyOn(items[0], 'note').mockImplementation(() => afterAnswers(look));
    outer.release();
    expect(seen).toEqual([[1, 1, 1]]);
  });

  test.each([
    ['is under way', () => {}, 1],
    ['has been answered', (batch) => batch.release(), 0],
  ])('that %s is cancelled with its members only if it is open', (_, prepare, times) => {
    const [item, work] = [new Item(), part()];
    const batch = acknowledgerOfBatch([item, item]).retain();
    work.cancel.mockImplementation(() => true);
    work.isRunning = () => true;
    batch.adopt(work);
    prepare(batch);
    item.cancel();
    expect(work.cancel).toHaveBeenCalledTimes(times);
  });
});

test('a cancellation reaches each open part once, and shared work last', () => {
  const item = new Item();
  const [shared, waiting, over] = [part(), part(), part(true)];
  acknowledgerOfBatch([item]).retain().adopt(shared);
  item.adopt(waiting);
  item.adopt(over);
  item.cancel('why');
  const calls = [shared, waiting, over].map(({ cancel }) => cancel.mock.calls);
  expect(calls).toEqual([[['why', 'dropped']], [['why', 'dropped']], []]);
  const [last, first] = [shared, waiting].map(({ cancel }) => cancel.mock.invocationCallOrder[0]);
  expect(first).toBeLessThan(last);
});

test.each([1, 300])('an item with %d open parts forgets its ended ones, cheaply', (open) => {
  const item = new Item();
  let looks = 0;
  const adopt = (isOver) => item.adopt({ ...part(), isOver: () => (looks++, isOver) });
  for (let count = 0; count < open; count++) {
    item.retain();
    adopt(false);
  }
  for (let count = 0; count < 1_000; count++) adopt(true);
  expect(looks).toBeLessThan(3 * (open + 1_000));
  looks = 0;
  item.cancel();
  expect(looks).toBeLessThan(2 * (2 * open + 20));
});

describe("a source's count of its items", () => {
  test('takes an item that is tried again as one', () => {
    const source = new AckSource('orders', () => {});
    for (const outcome of ['retried', 'done'] as const) {
      source.open();
      source.count(outcome);
    }
    expect(source.items).toMatchObject({ accepted: 1, done: 1, retried: 1, unacknowledged: 0 });
  });

  test('keeps a shutdown waiting until the source has ended, and not after that', () => {
    const [source, leave] = [new AckSource('orders', () => {}), jest.fn()];
    const supervisor = { awaitAnswers: jest.fn(() => leave) };
    source.join(supervisor as never);
    source.open();
    source.whenAnswered(() => {});
    source.release();
    expect(leave).not.toHaveBeenCalled();
    source.end();
    source.giveUp();
    expect(leave).toHaveBeenCalledTimes(1);

    const ended = new AckSource('ended', () => {});
    ended.end();
    ended.join(supervisor as never);
    expect(supervisor.awaitAnswers).toHaveBeenCalledTimes(1);
  });

  test('tells of the first failure, once, however many sources fail', () => {
    const sources = ['a', 'b', 'c'].map((name) => new AckSource(name, () => {}));
    const work = jest.fn();
    for (const source of sources) source.open();
    whenAllAnswered(sources, work);
    for (const source of sources) source.abort(source.name);
    expect(work.mock.calls).toEqual([[{ error: 'a' }]]);
  });
});

test('a batch is strict or awaited if any member is, but takes a failure only if all do', () => {
  const members = [true, false].map(
    (is) => new Item({ isStrict: is, isAwaited: is, takesFailure: is, isCancellable: is }),
  );
  expect(acknowledgerOfBatch(members).traits).toEqual({
    isStrict: true,
    isAwaited: true,
    takesFailure: false,
    isCancellable: false,
  });
});
