import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../node/process.js';
import {
  acceptWarnings,
  command,
  eventually,
  holdRequests,
  killAndRestartBrowser,
  origin,
  page,
  press,
  received,
  sees,
  useProfileOnDisk,
} from './session.js';
import { add, counts, fileOf, hasArrived, open } from './uploads.js';

useProfileOnDisk();

/** Sparse files, which take no time to make. */
function makeFiles(count: number, bytes: number) {
  const folder = scratchFolder();
  return Array.from({ length: count }, (_, index) => {
    const path = join(folder, `${index}.mov`);
    writeFileSync(path, '');
    truncateSync(path, bytes);
    return path;
  });
}

it('stops 40 large files at once, copies none, and is still stopped after a reload', async () => {
  await holdRequests('/api/uploads');
  await open();
  await add(makeFiles(40, 4_000_000));
  await counts(['8 queued', '3 running']);
  await sees('Uploads', /^\s*Uploading/);
  const usage = () => page.evaluate(async () => (await navigator.storage.estimate()).usage);
  const before = await usage();

  await press('Force');
  await sees('Report', /^Stopped at once/);
  await page.reload();

  await sees('Report', /^Stopped at once: 0 uploaded, 40 handed back/);
  await counts(['40 in all', '0 running']);
  expect(await page.evaluate(async () => (await navigator.locks.query()).held)).toEqual([]);
  expect(await usage()).toBeLessThan(before + 4_000_000);
});

it('says that it is adding a large file, and warns before the page is left', async () => {
  await open();
  // From within the page, so that the copy cannot end first.
  await page.evaluate(() => {
    const report = document.querySelector('[aria-label=Report]');
    const observer = new MutationObserver(() => {
      if (!report.textContent.includes('Adding 1 file')) return;
      observer.disconnect();
      location.reload();
    });
    observer.observe(report, { subtree: true, characterData: true });
  });
  // A browser warns only once the user has touched the page.
  await page.getByRole('heading', { name: 'Upload queue' }).click();
  const asked = page
    .waitForEvent('dialog')
    .then(async (dialog) => (await dialog.dismiss(), dialog.type()));
  await add(makeFiles(1, 600_000_000));
  expect(await asked).toBe('beforeunload');
});

it('names a full quota, and loses neither the files that fit nor an edit', async () => {
  const setQuota = (quotaSize: number) =>
    command('Storage.overrideQuotaForOrigin', { origin, quotaSize });
  acceptWarnings();
  await setQuota(500_000);
  await page.goto(`${origin}/editor`);
  await page.getByRole('textbox', { name: 'Draft' }).fill('kept');
  await sees(
    'Storage',
    /^\s*Your edits cannot be stored\. The browser has no room left for this site\.\s*$/,
  );
  await setQuota(4_000_000);
  await sees('Autosave', 'All edits saved');
  expect(await received('save')).toMatchObject([{ text: 'kept' }]);

  await open();
  const small = fileOf('small.jpg');
  await add([fileOf('large.jpg', 5_000_000), small]);
  await sees('Problem', /^Not added: large.jpg. The browser has no room left for this site.$/);
  await hasArrived([small]);
});

it('resumes its files and its edit after the browser is killed', async () => {
  await holdRequests('/api/uploads');
  await holdRequests('/api/draft');
  await open();
  const files = ['a', 'b', 'c', 'd'].map((name) => fileOf(name, 100_000));
  await add(files);
  await counts(['1 queued', '3 running']);
  await page.getByRole('link', { name: 'Editor' }).click();
  await page.getByRole('textbox', { name: 'Draft' }).fill('unsent');
  await sees('Outbox', 'unsent');

  await killAndRestartBrowser();
  await page.goto(origin);

  await hasArrived(files);
  await sees('Report', 'Resumed where it left off. Finished: 4 uploaded.');
  await eventually(async () => expect(await received('save')).toMatchObject([{ text: 'unsent' }]));
});
