import { join } from 'node:path';
import { ROOT } from '../node/process';
import { pages } from './blocks';
import { brokenLinksOf, linkingPages, linksOf } from './links';

test.each(linkingPages)('the links of %s lead somewhere', (page) => {
  expect(brokenLinksOf(ROOT, page)).toEqual([]);
});

test('the README links to every page', () => {
  const linked = ['README.md', ...linksOf(ROOT, 'README.md').map(({ file }) => file)];
  expect(pages.filter((page) => !linked.includes(join(page)))).toEqual([]);
});
