import { buildSync } from 'esbuild';
import { join } from 'node:path';
import { page } from './session.js';

const contents = `
  import { lastValueFrom, of } from 'rxjs';
  import { boundedConcatMap } from './src/index.ts';
  const clicks = () => document.body.when('click');
  const messageOf = async (run) => run();
  globalThis.messages = Promise.all(
    [
      () => boundedConcatMap(String)(clicks()),
      () => lastValueFrom(of(1).pipe(boundedConcatMap(clicks))),
    ].map((run) => messageOf(run).catch(String)),
  );`;

it("refuses the platform's own Observable, as a source and as a handler's result", async () => {
  const stdin = { contents, resolveDir: join(__dirname, '../..') };
  const { outputFiles } = buildSync({ stdin, bundle: true, write: false });
  await page.setContent('<p></p>');
  await page.addScriptTag({ content: outputFiles[0]!.text });
  expect(await page.evaluate('messages')).toEqual(
    Array(2).fill(expect.stringMatching(/^TypeError: .* must be an RxJS Observable/)),
  );
});
