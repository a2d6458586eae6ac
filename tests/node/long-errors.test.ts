import { expect, jest, test } from '@jest/globals';
import { summarize } from '../../src/support/printable.js';

const message = `${'@'.repeat(999)}\n`.repeat(3_000);

test('of an error of 3 MB, only a few kB are searched for stack frames', () => {
  const error = new Error(message);
  const searches = jest.spyOn(RegExp.prototype, 'exec');
  summarize(error, { stack: true });
  const searched = searches.mock.calls.reduce((sum, [text]) => sum + text.length, 0);
  searches.mockRestore();
  expect(searched).toBeLessThan(50_000);
});

test('the frames behind a long message are kept', () => {
  const [, frame] = summarize(new Error(message), { stack: true }).split('\n');
  expect(frame).toMatch(/^ {4}at .*long-errors\.test\.ts/);
});

test("Firefox's and Safari's frames are kept", () => {
  const frames = ['save@http://127.0.0.1/main.js:1:20', '@http://127.0.0.1/@app/main.js:2:5'];
  const error = Object.assign(new Error('save'), { stack: frames.join('\n') });
  expect(summarize(error, { stack: true }).split('\n')).toEqual(['Error: save', ...frames]);
});
