import { AckSource } from '../../../src/engine/ack-source';
import { DemandLine, turnFor } from '../../../src/engine/demand';
import { PacedSources } from '../../../src/engine/paced-sources';
import { throwing } from '../../../marble-tests/helpers';

function open() {
  const room = { isFull: false, wanted: jest.fn(), report: jest.fn() };
  return { room, line: new DemandLine(room as never) };
}

test('while a source waits in line, there is room only in its turn', () => {
  const [{ line }, seen] = [open(), []];
  line.whenRoom(() => void seen.push(line.hasRoom));
  seen.push(line.hasRoom);
  line.serve();
  expect([...seen, line.hasRoom]).toEqual([false, true, true]);
});

test('nobody has room or a turn until the last hold has ended', () => {
  const { line, room } = open();
  const releases = [line.hold(), line.hold()];
  expect(line.hasRoom).toBe(false);
  line.whenRoom(() => {});
  room.wanted.mockClear();
  const states = releases.map((release) => {
    release();
    return [line.isWanted, room.wanted.mock.calls.length];
  });
  expect(states).toEqual([
    [false, 0],
    [true, 1],
  ]);
});

test('a source that comes after the revocation hears of it at once', () => {
  const [{ line }, listener] = [open(), jest.fn()];
  line.revoke();
  line.whenRoom(listener);
  expect([listener.mock.calls.length, line.isWanted]).toEqual([1, false]);
});

test.each([true, false])(
  'a source in whose turn the demand is revoked is not re-entered',
  (again) => {
    const [{ line }, events] = [open(), []];
    const listener = () => {
      events.push('begin');
      line.revoke();
      events.push('end');
      return again;
    };
    line.join(turnFor(listener));
    line.serve();
    expect(events.join(' ')).toBe(again ? 'begin end begin end' : 'begin end');
  },
);

test('a listener that throws is reported, and leaves the line', () => {
  const [{ line, room }, fault] = [open(), new Error('fault')];
  line.whenRoom(throwing(fault));
  line.serve();
  expect([room.report.mock.calls, line.isWanted]).toEqual([[['whenRoom', fault]], false]);
});

test('a source of answers is kept only while it lasts', () => {
  const { line } = open();
  const source = new AckSource('orders', () => {});
  const add = jest.spyOn(source.lifetime, 'add');
  line.expect(source);
  line.expect(source);
  expect([line.ackSources.size, add.mock.calls.length]).toEqual([1, 1]);
  source.end();
  expect(line.ackSources.size).toBe(0);
  line.expect(source);
  expect(line.ackSources.size).toBe(0);
});

test('a paced source that has ended has a share in the buffer until its last item has left', () => {
  const sources = new PacedSources();
  sources.add();
  expect(sources.isSharing(9)).toBe(true);
  sources.remove(3);
  expect([2, 3, undefined].map((oldest) => sources.isSharing(oldest))).toEqual([
    true,
    false,
    false,
  ]);
});
