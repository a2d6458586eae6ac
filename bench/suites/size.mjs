import { gzipSync } from 'node:zlib';
import { buildSync } from 'esbuild';

/** What the import adds to an app that has RxJS already. */
const size =
  (names, entry = 'rx-drain') =>
  async () => {
    const { outputFiles } = buildSync({
      stdin: { contents: `export ${names} from '${entry}';`, resolveDir: import.meta.dirname },
      bundle: true,
      minify: true,
      write: false,
      format: 'esm',
      external: ['rxjs'],
      tsconfigRaw: {},
    });
    return gzipSync(outputFiles[0].contents, { level: 9 }).length / 1_000;
  };

export default {
  title: 'A browser bundle without RxJS, minified by esbuild and gzipped',
  unit: 'kB',
  rounds: 1,
  cases: {
    'pull alone': size('{ pull }'),
    'pull and boundedConcatMap': size('{ pull, boundedConcatMap }'),
    'the whole main entry': size('*'),
    'rx-drain/indexeddb': size('*', 'rx-drain/indexeddb'),
  },
  targets: [
    { of: 'pull alone', atMost: 6 },
    { of: 'pull and boundedConcatMap', atMost: 17 },
  ],
};
