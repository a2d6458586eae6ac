import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../node/process';
import { blocksOf, pages, read } from './blocks';

const proseOf = (page) => read(page).replace(/^```.*?^```/gms, '');

const linksOf = (page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));

/** The anchors that GitHub gives to a page's headings. */
const anchorsOf = (page) =>
  proseOf(page)
    .match(/(?<=^#+ ).*/gm)
    .map((heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );

test.each([...pages, 'CHANGELOG.md', 'examples/README.md'])(
  'the links of %s lead somewhere',
  (page) => {
    const broken = linksOf(page).filter(
      ({ file, anchor }) =>
        !existsSync(join(ROOT, file)) || (anchor && !anchorsOf(file).includes(anchor)),
    );
    expect(broken).toEqual([]);
  },
);

test('the README links to every page', () => {
  const linked = ['README.md', ...linksOf('README.md').map(({ file }) => file)];
  expect(pages.filter((page) => !linked.includes(join(page)))).toEqual([]);
});

test.each(['docs/tutorial.md', 'docs/recipes.md'])(
  'each program of %s shows its output',
  (page) => {
    expect(blocksOf(page).filter(({ runs, output }) => !runs || !output)).toEqual([]);
  },
);
