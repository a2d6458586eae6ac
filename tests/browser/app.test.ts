import { holdRequests, origin, page, press, sees } from './session.js';
import { add, counts, fileOf, open } from './uploads.js';

const widthOfPage = () => page.evaluate(() => document.documentElement.scrollWidth);

it('answers a wrong address with a page that leads on', async () => {
  for (const address of ['/edtior/1', '/(foo:bar)']) {
    const response = await page.goto(address);
    expect(response?.status()).toBe(404);
    await page.getByRole('heading', { name: 'No such page' }).waitFor();
  }
  await page.getByRole('main').getByRole('link', { name: 'editor' }).click();
  await page.getByRole('textbox', { name: 'Draft' }).waitFor();
});

it('shows the progress, and then the outcome, beside the buttons on a phone', async () => {
  const bottomOf = async (selector: string) => {
    const box = await page.locator(selector).last().boundingBox();
    return box.y + box.height + (await page.evaluate(() => scrollY));
  };
  await holdRequests('/api/uploads');
  await page.setViewportSize({ width: 360, height: 640 });
  await page.goto('/');
  await press('Start');
  await counts(['8 queued', '3 running']);
  expect(await bottomOf('progress')).toBeLessThan(640);
  await press('Force');
  await sees('Report', '11 handed back');
  expect(await bottomOf('[aria-label=Report]')).toBeLessThan(640);
});

it('shows the whole of a long name, and fits 320 px with text at 200%', async () => {
  await holdRequests('/api/uploads');
  await open({ Concurrency: 1 });
  const name = 'Screenshot 2026-11-30 at 14.03.27 (final version).png';
  await add([fileOf('x'.repeat(200)), fileOf(name)]);
  const look = await page
    .getByLabel('Queued')
    .getByText(name)
    .evaluate((text) => ({
      size: parseFloat(getComputedStyle(text).fontSize),
      isClipped: text.getBoundingClientRect().height > text.parentElement.clientHeight,
    }));
  expect(look).toEqual({ size: 14, isClipped: false });

  await page.setViewportSize({ width: 320, height: 568 });
  await page.addStyleTag({ content: 'html { font-size: 200% }' });
  expect(await widthOfPage()).toBe(320);
  await page.getByRole('link', { name: 'Editor' }).click();
  await page.getByRole('textbox', { name: 'Draft' }).fill('x'.repeat(12_000));
  await sees('Outbox', 'refused');
  expect(await widthOfPage()).toBe(320);
});

it('says so when the browser denies storage, and still shows the draft', async () => {
  const edit = { text: 'saved', revision: '', includes: { earlier: 1 } };
  await page.request.put('/api/draft', { data: edit });
  await page.addInitScript(() => {
    const deny = () => {
      throw new DOMException('Denied.', 'SecurityError');
    };
    IDBFactory.prototype.open = deny;
    for (const name of ['localStorage', 'sessionStorage'])
      Object.defineProperty(window, name, { get: deny });
  });
  await page.goto('/editor');
  await page.waitForFunction(() => document.querySelector('textarea')?.value === 'saved');
  await sees('Storage', 'does not let this site store data');
  expect(await page.getByRole('textbox').isEditable()).toBe(false);
  await page.getByRole('link', { name: 'Upload queue' }).click();
  await sees('Problem', /^The browser does not let this site store data/);
});

it('refuses a bad request to either API, and says why', async () => {
  for (const [method, path, reason] of [
    ['PUT', '/api/draft', 'An edit needs'],
    ['POST', '/api/uploads', 'Idempotency-Key'],
  ]) {
    const headers = { 'Content-Type': 'application/json' };
    const response = await fetch(origin + path, { method, headers, body: '{}' });
    expect(response.status).toBe(400);
    expect((await response.json()).message).toContain(reason);
  }
});
