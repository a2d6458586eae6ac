import {
  errors,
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
const acceptWarnings = () => page.on('dialog', (dialog) => dialog.accept());

/** Leaves 'a' on its way to the server, where no later edit can replace it. */
async function openWithHeldSave() {
  const release = await holdRequests('/api/draft');
  const sent = page.waitForRequest('/api/draft?ms=*');
  await openEditor();
  await sent;
  return release;
}

it('finishes every save after the user has navigated away', async () => {
  const release = await openWithHeldSave();
  await draft().pressSequentially('bcd');

  await goToUploads();
  await draft().waitFor({ state: 'detached' });
  await sees('Autosave', 'Saving 2 edits');
  expect(await texts('save')).toEqual([]);
  release();

  await sees('Autosave', 'All edits saved');
  expect(await texts('save')).toEqual(['a', 'abcd']);
});

it('keeps the newest edits when the user types faster than it saves', async () => {
  const release = await openWithHeldSave();
  await draft().pressSequentially('bcdefg');
  await sees('Outbox', /^(?!.*abcdef\b).*abcdefg\s*queued/s);
  release();
  await sees('Autosave', 'All edits saved');
  expect(await texts('save')).toEqual(['a', 'abcdefg']);
});

it('saves an edit that failed once the user comes back', async () => {
  await page.route('/api/draft?ms=*', (route) => route.abort());
  await openEditor();
  await goToUploads();
  await sees('Autosave', 'Last edit not saved');
  await page.unrouteAll();

  await page.getByRole('link', { name: 'Editor' }).click();

  await sees('Autosave', 'All edits saved');
  expect(await texts('save')).toEqual(['a']);
});

it('shows that an edit is saved although one read of the storage failed', async () => {
  await openEditor();
  await isSaved('a');
  await sees('Autosave', 'All edits saved');
  await page.context().setOffline(true);
  await sees('Outbox', 'Nothing is waiting');
  await failNextList('edits');
  await draft().fill('ab');
  await sees('Outbox', /ab\s*queued/);
  await page.context().setOffline(false);
  await isSaved('ab');
  await sees('Autosave', 'All edits saved');
});

it('says so when it cannot load the draft', async () => {
  await page.route('/api/draft', (route) => route.abort());
  await page.goto('/editor');
  await page.getByPlaceholder('Is the server up?').waitFor();
  expect(errors).toEqual([]);
});

it('lets a router guard wait for the saves', async () => {
  const release = await openWithHeldSave();
  await page.getByRole('checkbox').check();

  await goToUploads();
  await draft().fill('still here');
  await sees('Autosave', 'Saving 2 edits');
  expect(page.url()).toBe(`${origin}/editor`);
  release();

  await page.waitForURL('/uploads');
  expect(await texts('save')).toEqual(['a', 'still here']);
});

it('warns before unloading while a save is pending, and not afterwards', async () => {
  const release = await openWithHeldSave();
  await goToUploads();
  await sees('Autosave', 'Saving 1 edit');
  const asked = page.waitForEvent('dialog');
  await page.evaluate(() => void setTimeout(() => location.reload()));
  const dialog = await asked;
  expect(dialog.type()).toBe('beforeunload');
  await dialog.dismiss();

  release();
  await sees('Autosave', 'All edits saved');
  const onDialog = jest.fn((again) => again.accept());
  page.on('dialog', onDialog);
  await page.goto('/api/received');
  expect(onDialog).not.toHaveBeenCalled();
});

it('saves by beacon at pagehide, and still takes edits after Back', async () => {
  page.on('dialog', (dialog) => dialog.accept());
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

describe('offline', () => {
  it('keeps what is typed, and sends it on reconnecting', async () => {
    await openEditor();
    await isSaved('a');
    await page.context().setOffline(true);
    await draft().pressSequentially('bc');
    await sees('Autosave', 'Offline');

    await page.context().setOffline(false);

    await sees('Autosave', 'All edits saved');
    await page.reload();
    await shows('abc');
    expect(await serverText()).toBe('abc');
  });

  it('keeps unsent text through a reload, and lets the user type on', async () => {
    acceptWarnings();
    await page.goto('/editor');
    await page.getByPlaceholder('Every change').waitFor();
    await page.addInitScript(() => (navigator.sendBeacon = () => false));
    await page.evaluate(() => void (navigator.sendBeacon = () => false));
    await page.route('/api/draft*', (route) => route.abort());
    await draft().fill('unsent');
    await sees('Autosave', 'Last edit not saved');

    await page.reload();
    await shows('unsent');
    await draft().fill('unsent, and more');
    await sees('Outbox', 'and more');
    expect(await serverText()).toBe('');
    await page.unrouteAll();

    await sees('Autosave', 'All edits saved');
    expect(await serverText()).toBe('unsent, and more');
  });

  it('offers another try at a draft that did not load', async () => {
    await page.route('/api/draft', (route) => route.abort());
    await page.goto('/editor');
    await sees('Loading', 'did not load');
    await page.unrouteAll();
    await press('Try again');
    await draft().fill('loaded');
    await isSaved('loaded');
  });
});

describe('with a second writer', () => {
  it('shows the newest text in a page that is opened from the history', async () => {
    await openEditor();
    await isSaved('a');
    await page.evaluate(() => addEventListener('unload', () => {})); // keeps it out of the cache
    acceptWarnings();
    await page.goto('/api/received');
    const phone = await openDevice();
    await phone.goto('/editor');
    await draft(phone).fill('newer');
    await isSaved('newer');

    await page.goBack();

    await shows('newer');
  });

  it('takes an edit whose answer was lost for a repeat, not for a conflict', async () => {
    const release = await openWithHeldSave();
    release(async (route) => void (await route.fetch()));
    await isSaved('a');
    const phone = await openDevice();
    await phone.goto('/editor');
    await draft(phone).fill('newer');
    await isSaved('newer');
    await page.unrouteAll();

    acceptWarnings();
    await page.reload();

    await sees('Autosave', /All edits saved|An edit was refused/);
    expect(await page.getByLabel('Autosave', { exact: true }).innerText()).toBe('All edits saved');
    await shows('newer');
    expect(await serverText()).toBe('newer');
  });

  it('follows an edit from another tab, and adds to it', async () => {
    await openEditor();
    await isSaved('a');
    const second = await page.context().newPage();
    await second.goto('/editor');
    await shows('a', second);
    await draft(second).fill('a, second');

    await shows('a, second');
    await draft().fill('a, second, first');

    await isSaved('a, second, first');
    await shows('a, second, first', second);
  });

  it('saves the edit of a device whose clock is behind', async () => {
    await openEditor();
    await isSaved('a');
    const phone = await openDevice();
    await phone.clock.setSystemTime(new Date('2001-01-01'));
    await phone.goto('/editor');
    await draft(phone).fill('from the past');
    await isSaved('from the past');
  });

  it.each([
    ['Keep my edit', 'mine'],
    ["Keep the server's text", 'theirs'],
  ])('keeps both texts, through a reload, until the user says: %s', async (choice, text) => {
    acceptWarnings();
    await openEditor();
    await isSaved('a');
    await page.context().setOffline(true);
    await draft().fill('mine');
    const phone = await openDevice();
    await phone.goto('/editor');
    await draft(phone).fill('theirs');
    await isSaved('theirs');

    await page.context().setOffline(false);
    await sees('Autosave', 'An edit was refused');
    await page.reload();
    await sees('Conflict', /mine.*theirs/s);
    expect(await serverText()).toBe('theirs');
    await press(choice);

    await sees('Autosave', 'All edits saved');
    await shows(text);
    expect(await serverText()).toBe(text);
  });

  it('lets neither of two tabs replace the unsent edit of the other', async () => {
    await page.goto('/editor');
    const second = await page.context().newPage();
    await second.goto('/editor');
    await second.getByPlaceholder('Every change').waitFor();
    await page.getByPlaceholder('Every change').waitFor();
    await page.context().setOffline(true);
    await draft().fill('first');
    await shows('first', second);
    await draft(second).fill('second');
    await sees('Outbox', 'second');
    await draft().fill('first again');
    await sees('Outbox', 'first again');

    await page.context().setOffline(false);

    await sees('Conflict', /^(?=.*first again)(?=.*second)/s);
  });
});

describe('the guard', () => {
  it.each([
    ['fails', () => page.route('/api/draft?ms=*', (route) => route.abort()), 'not saved'],
    ['hangs', () => holdRequests('/api/draft'), 'Saving 1 edit'],
  ])('stays, says so and can be overruled when a save %s', async (_, breakServer, status) => {
    await breakServer();
    await openEditor();
    await goToUploads();
    // The edit is now one of an earlier visit.
    await page.getByRole('link', { name: 'Editor' }).click();
    await page.getByRole('checkbox').check();

    await goToUploads();
    await sees('Leaving', status);
    await press('Keep editing');
    await page.getByLabel('Leaving').waitFor({ state: 'detached' });
    expect(page.url()).toBe(`${origin}/editor`);

    await goToUploads();
    await press('Leave anyway');
    await page.waitForURL('/uploads');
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

it('lays out right-to-left text from the right', async () => {
  await page.goto('/editor');
  await draft().fill('שלום');
  expect(await draft().evaluate((box) => getComputedStyle(box).direction)).toBe('rtl');
});
