import { createHash, randomBytes } from 'node:crypto';
import {
  eventually,
  failNextList,
  holdRequests,
  page,
  press,
  received,
  sees,
  set,
} from './session.js';

const ids = async (kind: 'begun' | 'upload' | 'cancelled') =>
  (await received(kind)).map(({ name }) => Number(name.slice('IMG_'.length))).sort((a, b) => a - b);
const tiles = (label: string) =>
  page.getByLabel(label, { exact: true }).locator('app-tile').allTextContents();
const handedBack = async () =>
  (
    await page.getByLabel('Handed back', { exact: true }).getByRole('listitem').allTextContents()
  ).map((text) => text.trim());
const hasTiles = (label: string, expected: string[]) =>
  eventually(async () => expect(await tiles(label)).toEqual(expected));
const fileOf = (name: string, bytes = 1_000) => ({
  name,
  mimeType: 'image/jpeg',
  buffer: randomBytes(bytes),
});
const add = (...files: ReturnType<typeof fileOf>[]) =>
  page.locator('[type=file]').setInputFiles(files);
const hasArrived = (...files: ReturnType<typeof fileOf>[]) =>
  eventually(async () =>
    expect((await received('upload')).sort((a, b) => a.name.localeCompare(b.name))).toEqual(
      files.map(({ name, buffer }) => ({
        name,
        sha256: createHash('sha256').update(buffer).digest('hex'),
      })),
    ),
  );

/** Starts with two photos at work and three in the buffer, none of which can finish yet. */
async function startFull(settings = {}) {
  const release = await holdRequests('/api/uploads');
  await page.goto('/');
  await set({ Capacity: 3, Concurrency: 2, 'Work time': 100, Grace: 20_000, ...settings });
  await press('Start');
  await sees('Ledger', /5 accepted\s*= 3 queued\s*\+ 2 running/);
  await hasTiles('Queued', ['3', '4', '5']);
  return release;
}

it('reads the source only while the buffer has room', async () => {
  const release = await startFull();
  await sees('Source', 'held back');
  expect(await tiles('Running')).toEqual(['1', '2']);
  expect(await tiles('Queued')).toEqual(['3', '4', '5']);
  expect((await tiles('Source'))[0]).toBe('6');

  release();
  await sees('Ledger', /\d\d+ uploaded/);
  await holdRequests('/api/uploads');
  await sees('Ledger', /= 3 queued\s*\+ 2 running\s*\+ \d\d+ uploaded/);
});

it('uploads exactly what it had accepted when it drains', async () => {
  const release = await startFull();
  await press('Drain');
  await sees('Source', 'stopped');
  await page.locator('[aria-current=step]', { hasText: 'consumers' }).waitFor();

  release();

  await sees('Report', '5 accepted, 5 uploaded, 0 handed back');
  await page.getByText('drained', { exact: true }).waitFor();
  expect(await ids('upload')).toEqual([1, 2, 3, 4, 5]);
});

it('hands the rest back at the deadline', async () => {
  await startFull({ Grace: 500 });
  await press('Drain');
  await sees('Report', '5 accepted, 0 uploaded, 5 handed back');
  await page.getByText('timed-out', { exact: true }).waitFor();
});

it('cancels the requests when forced, and uploads the requeued photos once each', async () => {
  const release = await startFull();
  release((route) => route.continue({ url: route.request().url().replace(/\d+$/, '60000') }));
  await eventually(async () => expect(await ids('begun')).toEqual([1, 2]));
  await press('Force');

  await sees('Report', '5 accepted, 0 uploaded, 5 handed back');
  await sees('Handed back', 'Requeue 5');
  expect(await handedBack()).toEqual([
    '1interrupted',
    '2interrupted',
    '3queued',
    '4queued',
    '5queued',
  ]);
  await eventually(async () => expect(await ids('cancelled')).toEqual([1, 2]));

  const releaseAgain = await holdRequests('/api/uploads');
  await press(/^Requeue 5/);
  await sees('Source', 'held back');
  await press('Drain');
  releaseAgain();
  await sees('Report', '5 accepted, 5 uploaded, 0 handed back');
  expect(await ids('upload')).toEqual([1, 2, 3, 4, 5]);
});

it('keeps every file when the server is down, and uploads them when requeued', async () => {
  const release = await startFull();
  await press('Drain');
  release((route) => route.abort());

  await sees('Report', '5 accepted, 0 uploaded, 0 handed back, 5 failed');
  await page.unrouteAll();
  await page.reload();
  await press('Requeue 5 failed');

  await sees('Report', '5 accepted, 5 uploaded');
  expect(await ids('upload')).toEqual([1, 2, 3, 4, 5]);
});

it('keeps the photos that were handed back when the user presses Start instead', async () => {
  await startFull();
  await press('Force');
  await sees('Report', '5 handed back');
  await press('Start');
  await sees('Source', 'held back');
  await hasTiles('Running', ['6', '7']);
  await sees('Handed back by an earlier run', /^\s*1\D+2\D+3\D+4\D+5\D+$/);
  await press('Force');
  await sees('Report', '5 handed back');
  await eventually(async () => expect(await handedBack()).toHaveLength(10));
});

it('shows the one run on every route, and stops all of it', async () => {
  const release = await startFull();
  await page.getByRole('link', { name: 'Editor' }).click();
  await page.getByRole('heading', { name: 'Editor' }).waitFor();
  await sees('Uploads', 'Uploading');
  await page.goBack();
  await sees('Ledger', /5 accepted\s*= 3 queued\s*\+ 2 running/);
  await page.getByRole('button', { name: 'Start' }).click({ force: true });
  await press('Drain');
  await page.getByRole('link', { name: 'Editor' }).click();
  await sees('Uploads', 'draining');

  release();

  await eventually(async () => expect(await ids('upload')).toEqual([1, 2, 3, 4, 5]));
  expect(await ids('begun')).toEqual([1, 2, 3, 4, 5]);
});

it('shows what a drain handed back while the user was away', async () => {
  await startFull({ Grace: 500 });
  await press('Drain');
  await page.getByRole('link', { name: 'Editor' }).click();
  await page.getByRole('heading', { name: 'Editor' }).waitFor();
  await sees('Uploads', '5 handed back');
  await page.goBack();
  await page.getByRole('button', { name: 'Requeue 5 and start' }).waitFor();
});

it('works by keyboard alone, on a narrow screen', async () => {
  const tabTo = async (name: string, key: string) => {
    const focused = page.locator(':is(button, label):focus-within', { hasText: name });
    for (let tabs = 0; tabs < 20 && !(await focused.count()); tabs++)
      await page.keyboard.press('Tab');
    await page.keyboard.press(key);
  };
  await holdRequests('/api/uploads');
  await page.setViewportSize({ width: 320, height: 640 });
  await page.goto('/');
  await sees('Source', 'ready');

  await tabTo('Capacity', 'End');
  await tabTo('Start', 'Enter');
  await sees('Queued', '16 of 16');
  await tabTo('Force', 'Space');
  await sees('Report', '19 handed back');
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);
  await tabTo('Requeue', 'Enter');

  await sees('Queued', '16 of 16');
  expect(await page.locator(':focus').innerText()).toBe('Start');
});

it('resumes the accepted files after a reload', async () => {
  const release = await startFull();
  await page.reload();
  await sees('Ledger', '5 accepted');
  release((route) => route.continue().catch(() => {}));

  await sees('Report', '5 accepted, 5 uploaded');
  expect(await ids('upload')).toEqual([1, 2, 3, 4, 5]);
});

it('keeps the files that were handed back through a reload, and does not start them', async () => {
  await startFull();
  await press('Force');
  await sees('Report', '5 handed back');
  await page.reload();
  await sees('Handed back', /an earlier run.*Requeue 5 and start/s);
  await sees('Source', 'ready');
});

it('leaves a run to its tab, and takes it over when that tab closes', async () => {
  await startFull();
  const second = await page.context().newPage();
  await second.goto('/');
  await sees('Uploads', 'Uploading in another tab', second);
  expect(await ids('begun')).toEqual([]);

  await page.close();

  await sees('Report', '5 accepted, 5 uploaded', second);
  expect(await ids('upload')).toEqual([1, 2, 3, 4, 5]);
});

it('follows the concurrency slider while it runs', async () => {
  await startFull();
  await set({ Concurrency: 4 });
  await sees('Ledger', /7 accepted\s*= 3 queued\s*\+ 4 running/);
  await hasTiles('Running', ['1', '2', '3', '4']);
});

it('cancels one running file and one queued file, and uploads the rest', async () => {
  const release = await startFull();
  await press('Drain');
  await press('Cancel IMG_004');
  await press('Cancel IMG_001');
  await sees('Ledger', '2 cancelled');
  release((route) => route.continue().catch(() => {}));

  await sees('Report', '5 accepted, 3 uploaded, 0 handed back, 2 cancelled');
  expect(await ids('upload')).toEqual([2, 3, 5]);
});

describe('with real files', () => {
  beforeEach(async () => {
    await page.goto('/');
    await set({ 'Work time': 100 });
  });

  it('uploads every byte, whatever the size and the name', async () => {
    const files = [fileOf('a <b>é 100%.jpg', 9_000_001), fileOf('empty', 0), fileOf('tiny', 1)];
    await add(...files);
    await sees('Report', '3 accepted, 3 uploaded');
    await hasArrived(...files);
  });

  it('shows how much the server has, and goes on from there after a reload', async () => {
    const offsets: string[] = [];
    let stopAt = '500';
    await page.route('/api/uploads?ms=*', async (route) => {
      const offset = route.request().headers()['upload-offset'];
      offsets.push(offset);
      if (offset !== stopAt) await route.continue();
    });
    await page.emulateMedia({ reducedMotion: 'reduce' });
    const file = fileOf('half.jpg');
    await add(file);
    await page.locator('progress[value="0.5"]').waitFor();
    await eventually(async () => expect(offsets).toContain('500'));

    stopAt = '';
    offsets.length = 0;
    await page.reload();

    await hasArrived(file);
    expect(offsets).toEqual(['0', '500', '625', '750', '875']);
  });

  it('stores a file once if it is forced just as it lands, and then requeued', async () => {
    const file = fileOf('landed.jpg', 1);
    // The server gets the file, but the page never hears so.
    await page.route('/api/uploads?ms=*', (route) => void route.fetch({ postData: file.buffer }), {
      times: 1,
    });
    await add(file);
    await hasArrived(file);
    await press('Force');
    await press('Requeue 1 and start');

    await sees('Report', '1 accepted, 1 uploaded');
    expect(await received('begun')).toHaveLength(2);
    await hasArrived(file);
  });

  it('tries again after a 500, and shows a file that keeps failing while the rest go on', async () => {
    const files = [fileOf('broken'), fileOf('fine'), fileOf('flaky')];
    let hasFlaked = false;
    await page.route('/api/uploads?ms=*', (route) => {
      const name = route.request().headers()['upload-name'];
      const fails = name === 'broken' || (name === 'flaky' && !hasFlaked);
      hasFlaked ||= name === 'flaky';
      return fails ? route.fulfill({ status: 500 }) : route.continue();
    });
    await add(...files);

    await sees('Report', '3 accepted, 2 uploaded, 0 handed back, 1 failed');
    await sees('Failed', 'broken');
    await hasArrived(files[1], files[2]);
  });

  it('uploads a file although one read of the storage failed', async () => {
    await sees('Autosave', 'All edits saved');
    await failNextList('files');
    const file = fileOf('patient.jpg');
    await add(file);
    await hasArrived(file);
  });

  it('waits while offline, and fails nothing', async () => {
    await page.context().setOffline(true);
    const file = fileOf('later.jpg');
    await add(file);
    await sees('Uploads', 'paused: offline');
    await page.context().setOffline(false);
    await sees('Report', '1 accepted, 1 uploaded');
    await hasArrived(file);
  });

  it('hands back the files that a stopped run had not read', async () => {
    const release = await holdRequests('/api/uploads');
    await set({ Capacity: 1, Concurrency: 1 });
    const files = ['a', 'b', 'c', 'd'].map((name) => fileOf(name));
    await add(...files);
    await hasTiles('Source', ['c', 'd']);
    await press('Drain');
    release();
    await sees('Report', '2 uploaded, 0 handed back. The source handed back 2 more');

    await press('Requeue 2 and start');

    await hasArrived(...files);
  });
});
