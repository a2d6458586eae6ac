import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pages } from './blocks';

export const linkingPages = [...pages, 'CHANGELOG.md', 'examples/README.md'];

const proseOf = (root, page) =>
  readFileSync(join(root, page), 'utf8').replace(/^```.*?^```/gms, '');

export const linksOf = (root, page) =>
  [...proseOf(root, page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(
    ([, path, anchor]) => ({
      file: path ? join(dirname(page), path) : page,
      anchor,
    }),
  );

/** The anchors that GitHub gives to a page's headings. */
const anchorsOf = (root, page) =>
  proseOf(root, page)
    .match(/(?<=^#+ ).*/gm)
    .map((heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );

/** The links of a page that lead nowhere, in a checkout or in an installed package. */
export const brokenLinksOf = (root, page) =>
  linksOf(root, page).filter(
    ({ file, anchor }) =>
      !existsSync(join(root, file)) || (anchor && !anchorsOf(root, file).includes(anchor)),
  );
