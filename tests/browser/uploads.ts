/** What a user does and sees on the upload page. */
import { createHash, randomBytes } from 'node:crypto';
import { eventually, holdRequests, origin, page, press, received, sees, set } from './session.js';

export const fileOf = (name: string, bytes = 1) => ({
  name,
  mimeType: 'image/jpeg',
  buffer: randomBytes(bytes),
});
type File = ReturnType<typeof fileOf>;

export const add = (files: File[] | string[]) => page.locator('[type=file]').setInputFiles(files);
export const select = (name: string) => page.getByRole('option', { name }).click();

export async function cancel(name: string) {
  await select(name);
  await press('Cancel');
}

/** Waits until the ledger has each of these terms, such as `3 queued`. */
export const counts = (terms: string[], tab = page) =>
  sees('Ledger', new RegExp(terms.map((term) => `(?=.*(?<!\\d)${term})`).join(''), 's'), tab);

export const names = (label: string) =>
  page.getByLabel(label, { exact: true }).locator('bdi').allTextContents();

/** The numbers of the made-up files that the server has seen so. */
export const numbers = async (kind: 'begun' | 'upload' | 'cancelled') =>
  (await received(kind)).map(({ name }) => Number(name.slice('IMG_'.length))).sort((a, b) => a - b);

export const hasArrived = (files: File[]) =>
  eventually(async () =>
    expect((await received('upload')).sort((a, b) => a.name.localeCompare(b.name))).toEqual(
      files.map(({ name, buffer }) => ({
        name,
        sha256: createHash('sha256').update(buffer).digest('hex'),
      })),
    ),
  );

export async function open(sliders = {}) {
  await page.goto(`${origin}/uploads`);
  await set({ 'Work time': 100, ...sliders });
}

/** Starts with two made-up files running and three queued, none of which can finish yet. */
export async function startFull(sliders = {}) {
  const release = await holdRequests('/api/uploads');
  // Longer than the slider allows, so that no deadline strikes on a slow machine.
  await page.addInitScript(() => (localStorage['uploads.graceMs'] ??= '600000'));
  await open({ Capacity: 3, Concurrency: 2, ...sliders });
  await press('Start');
  await counts(['3 queued', '2 running']);
  return release;
}
