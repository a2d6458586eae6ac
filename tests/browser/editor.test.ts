import type { Page } from 'playwright-core';
import {
  acceptWarnings,
  button,
  eventually,
  failNextList,
  holdRequests,
  openDevice,
  origin,
  page,
  press,
  received,
  sees,
  set,
} from './session.js';

const texts = async (kind: 'save' | 'beacon') => (await received(kind)).map(({ text }) => text);
const draft = (tab = page) => tab.getByRole('textbox', { name: 'Draft' });
const goToUploads = () => page.getByRole('link', { name: 'Upload queue' }).click();

async function openEditor() {
  await page.goto('/editor');
  await set({ 'Save time': 100 });
  await draft().fill('a');
}

const serverText = async () => (await (await fetch(`${origin}/api/draft`)).json()).text;
const isSaved = (text: string) => eventually(async () => expect(await serverText()).toBe(text));
const shows = (text: string, tab = page) =>
  eventually(async () => expect(await draft(tab).inputValue()).toBe(text));

/** Leaves 'a' on its way to the server, where no later edit can replace it. */
async function openWithHeldSave() {
  const release = await holdRequests('/api/draft');
  const sent = page.waitForRequest('/api/draft?ms=*');
  // Longer than the slider allows, so that the page does not give up on a slow machine.
  await page.addInitScript(() => (localStorage['editor.saveMs'] ??= '60000'));
  await page.goto('/editor');
  await draft().fill('a');
  await sent;
  return release;
}

/** Saves a text as another device would. */
async function saveElsewhere(text: string) {
  const { revision } = await (await page.request.get('/api/draft')).json();
  await page.request.put('/api/draft', { data: { text, revision, includes: { [revision]: 1 } } });
}

/** Keeps the outbox's database busy, as a slow disk would, until the result is called. */
async function stallStorage(other: Page) {
  await other.evaluate(async () => {
    const request = indexedDB.open('rx-drain:edits');
    await new Promise((opened) => (request.onsuccess = opened));
    const items = request.result
      .transaction([...request.result.objectStoreNames], 'readwrite')
      .objectStore('items');
    const spin = () => globalThis.isFree || (items.count().onsuccess = spin);
    spin();
  });
  return () => other.evaluate(() => void (globalThis.isFree = true));
}

async function makeConflict(mine: string, theirs: string) {
  await openEditor();
  await isSaved('a');
  await page.context().setOffline(true);
  await draft().fill(mine);
  await saveElsewhere(theirs);
  await page.context().setOffline(false);
  await sees('Conflict', 'Your edit');
}

it('keeps only the newest edit waiting, and warns before unloading until it is saved', async () => {
  const release = await openWithHeldSave();
  await draft().pressSequentially('bcd');
  await sees('Outbox', /^(?!.*abc\b).*abcd\s*queued/s);
  await goToUploads();
  await sees('Autosave', 'Saving 2 edits');
  const asked = page.waitForEvent('dialog');
  await page.evaluate(() => void setTimeout(() => location.reload()));
  const dialog = await asked;
  expect(dialog.type()).toBe('beforeunload');
  await dialog.dismiss();

  release();

  await sees('Autosave', 'All edits saved');
  expect(await texts('save')).toEqual(['a', 'abcd']);
  const onDialog = jest.fn((again) => again.accept());
  page.on('dialog', onDialog);
  await page.goto('/api/received');
  expect(onDialog).not.toHaveBeenCalled();
});

it('keeps what is typed offline, and saves it although one read of the storage failed', async () => {
  await openEditor();
  await isSaved('a');
  await sees('Autosave', 'All edits saved');
  await page.context().setOffline(true);
  await sees('Outbox', 'Nothing is waiting');
  await failNextList('edits');
  await draft().fill('ab');
  await sees('Outbox', /ab\s*queued/);
  await sees('Autosave', 'Offline');
  await page.context().setOffline(false);
  await isSaved('ab');
  await sees('Autosave', 'All edits saved');
});

it('says why the draft did not load, and tries again by itself', async () => {
  await saveElsewhere('שלום');
  await page.route('/api/draft', (route) => route.abort());
  await page.goto('/editor');
  await sees('Loading', 'did not load');
  await page.unrouteAll();
  await shows('שלום');
  expect(await draft().evaluate((box) => getComputedStyle(box).direction)).toBe('rtl');
});

it.each([
  ['a proxy answers 403', (route) => route.fulfill({ status: 403 }), 'refused it (403)'],
  ['the server hangs', () => {}, 'did not answer in time'],
])('names the cause when %s, and tries again', async (_, answer, cause) => {
  await page.route('/api/draft?ms=*', answer);
  await page.clock.install();
  const sent = page.waitForRequest('/api/draft?ms=*');
  await openEditor();
  await sent;
  await page.clock.runFor(4_500);
  await sees('Saving', cause);
  expect(await page.getByLabel('Conflict').count()).toBe(0);
  await page.unrouteAll();
  await page.clock.fastForward(9_000);
  await sees('Autosave', 'All edits saved');
  expect(await texts('save')).toContain('a');
});

it('saves by beacon at pagehide, and still takes edits after Back', async () => {
  acceptWarnings();
  const release = await openWithHeldSave();
  await draft().fill('ab');
  await page.evaluate(() =>
    addEventListener('pageshow', ({ persisted }) => {
      const draft = document.querySelector('textarea')!;
      draft.value += persisted ? ', from the cache' : ', loaded again';
      draft.dispatchEvent(new Event('input'));
    }),
  );

  // Not a page of the app, which would take over the outbox and so evict this one from the cache.
  await page.goto('/api/received');
  await eventually(async () => expect(await texts('beacon')).toEqual(['ab']));
  // Playwright cannot follow a page out of the back/forward cache, so the page types for itself.
  await page.evaluate(() => history.back());
  release();

  await eventually(async () => expect(await texts('save')).toContain('ab, from the cache'));
  expect(await texts('beacon')).toEqual(['ab']);
});

describe('a key just before the page goes', () => {
  /** Types a key whose edit cannot reach the outbox, or the server, before `leave` has ended. */
  async function pressAndLeave(key: string, leave: () => Promise<unknown>) {
    const other = await page.context().newPage();
    await other.goto('/api/received');
    const resume = await stallStorage(other);
    await page.evaluate(() => void (navigator.sendBeacon = () => true));
    await draft().press('End');
    await draft().press(key);
    await leave();
    await resume();
  }

  beforeEach(async () => {
    acceptWarnings();
    await openEditor();
    await isSaved('a');
    await sees('Autosave', 'All edits saved');
  });

  it('is there after a reload that outruns its beacon, and is no conflict', async () => {
    await pressAndLeave('b', () => page.reload());
    await shows('ab');
    await draft().fill('abc');
    await isSaved('abc');
  });

  it('is there after a reload, and in a new tab, while the server is out of reach', async () => {
    const context = page.context();
    await context.route('/api/draft*', (route) => route.abort());
    await pressAndLeave('b', () => page.reload());
    await shows('ab');
    await pressAndLeave('c', () => page.close());

    const next = await context.newPage();
    await next.goto('/editor');
    await shows('abc', next);
    await context.unrouteAll();
    await isSaved('abc');
  });
});

describe('with a second writer', () => {
  it('shows the newest text in a page that is opened from the history', async () => {
    await openEditor();
    await isSaved('a');
    await page.evaluate(() => addEventListener('unload', () => {})); // keeps it out of the cache
    acceptWarnings();
    await page.goto('/api/received');
    await saveElsewhere('newer');

    await page.goBack();

    await shows('newer');
  });

  it('takes an edit whose answer was lost for a repeat, not for a conflict', async () => {
    const release = await openWithHeldSave();
    release(async (route) => void (await route.fetch({ url: `${origin}/api/draft` })));
    await isSaved('a');
    await saveElsewhere('newer');
    await page.unrouteAll();
    await set({ 'Save time': 100 });

    acceptWarnings();
    await page.reload();

    await sees('Autosave', /All edits saved|An edit was refused/);
    expect(await page.getByLabel('Autosave', { exact: true }).innerText()).toBe('All edits saved');
    await shows('newer');
    expect(await serverText()).toBe('newer');
  });

  it('saves the edit of a device whose clock is behind', async () => {
    await openEditor();
    await isSaved('a');
    const phone = await openDevice();
    await phone.clock.setSystemTime(new Date('2001-01-01'));
    await phone.goto('/editor');
    await phone.getByRole('slider').fill('100');
    await draft(phone).fill('from the past');
    await isSaved('from the past');
  });

  it('marks where two long texts differ, and keeps both through a reload', async () => {
    acceptWarnings();
    const start = 'The same line.\n'.repeat(300);
    await makeConflict(`${start}mine`, `${start}yours`);
    await page.reload();
    await sees('Conflict', 'Your edit');
    expect(await page.locator('mark').allTextContents()).toEqual(['mine', 'yours']);
    const isScrolled = (boxes: Element[]) =>
      boxes.map((box) => box.scrollHeight > box.clientHeight);
    expect(await page.locator('dd').evaluateAll(isScrolled)).toEqual([false, false]);
    await shows(`${start}mine`);
  });

  it('takes a double click on "Keep my edit" for one answer', async () => {
    await makeConflict('mine', 'theirs');
    // Both clicks come before the page is drawn again, as on a slow device.
    await button('Keep my edit').evaluate((keep: HTMLElement) => (keep.click(), keep.click()));
    await isSaved('mine');
    await sees('Autosave', /All edits saved|An edit was refused/);
    await sees('Autosave', 'All edits saved');
    expect(await texts('save')).toEqual(['a', 'theirs', 'mine']);
  });

  it("shows the server's text when the user chooses it offline", async () => {
    await makeConflict('mine', 'theirs');
    await page.context().setOffline(true);
    await press("Keep the server's text");
    await sees('Autosave', 'All edits saved');
    await shows('theirs');
  });
});

describe('two tabs that are offline', () => {
  async function openBoth() {
    await openEditor();
    await isSaved('a');
    // As a duplicated tab does, it starts with a copy of the first one's sessionStorage.
    const opened = page.context().waitForEvent('page');
    await page.evaluate(() => void window.open('/editor'));
    const second = await opened;
    await shows('a', second);
    await sees('Autosave', 'All edits saved');
    await page.context().setOffline(true);
    await draft().fill('A');
    await shows('A', second);
    return second;
  }

  it('each go on from what the other has typed', async () => {
    const second = await openBoth();
    await draft(second).fill('A, B');
    await shows('A, B');
    await draft().fill('A, B, A');
    await page.context().setOffline(false);
    await isSaved('A, B, A');
    await shows('A, B, A', second);
    await sees('Autosave', 'All edits saved');
  });

  it('each keep their own text, and name its author, if they typed at the same time', async () => {
    const second = await openBoth();
    // A key in the first tab, while the second tab's edit is still on its way to the outbox.
    const resume = await stallStorage(second);
    await draft(second).fill('B');
    await draft().fill('A again');
    await resume();
    await sees('Outbox', /^(?=.*B)(?=.*A again)/s);

    await page.context().setOffline(false);

    await isSaved('A again');
    await sees('Conflict', /The edit from another tab\s*B\s*On the server\s*A again/);
    await sees('Conflict', /Your edit\s*B\s*On the server\s*A again/, second);
    await shows('A again');
    await shows('B', second);
    await press("Keep the other tab's edit");
    await isSaved('B');
    await shows('B');
  });
});

describe('the guard', () => {
  it('waits for the saves', async () => {
    const release = await openWithHeldSave();
    await page.getByRole('checkbox').check();
    await goToUploads();
    await draft().fill('still here');
    await sees('Leaving', 'Saving 2 edits');
    expect(page.url()).toBe(`${origin}/editor`);

    release();

    await page.waitForURL('/uploads');
    expect(await texts('save')).toEqual(['a', 'still here']);
  });

  it('keeps the history and the focus at Back and "Keep editing", and can be overruled', async () => {
    await page.route('/api/draft?ms=*', (route) => route.abort());
    await page.goto('/uploads');
    await page.getByRole('link', { name: 'Editor' }).click();
    await page.getByRole('checkbox').check();
    await draft().fill('a');

    await page.goBack();
    await sees('Leaving', 'not saved');
    await press('Keep editing');
    await page.waitForURL('/editor');
    expect(await page.evaluate(() => document.activeElement.id)).toBe('draft');

    await page.goBack();
    await press('Leave anyway');
    await page.getByRole('heading', { name: 'Upload queue' }).waitFor();
    await page.unrouteAll();
    await isSaved('a');
  });
});

it('keeps a text that is too long whole, and says why it is not saved', async () => {
  acceptWarnings();
  await page.goto('/editor');
  await draft().fill('x'.repeat(12_000));
  await sees('Autosave', 'An edit was refused');
  await page.reload();
  await sees('Length', 'until you remove 2,000');
  await shows('x'.repeat(12_000));

  await draft().fill('x'.repeat(10_000));

  await sees('Autosave', 'All edits saved');
  expect(await serverText()).toHaveLength(10_000);
});
