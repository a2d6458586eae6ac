import { holdRequests, origin, page, press, sees } from './session.js';

const widthOfPage = () => page.evaluate(() => document.documentElement.scrollWidth);

it('answers a mistyped address with a page that leads on', async () => {
  const response = await page.goto('/edtior/1');
  expect(response?.status()).toBe(404);
  await page.getByRole('heading', { name: 'No such page' }).waitFor();
  await page.getByRole('main').getByRole('link', { name: 'editor' }).click();
  await page.getByRole('textbox', { name: 'Draft' }).waitFor();
});

it('shows the outcome beside the buttons on a phone', async () => {
  await holdRequests('/api/uploads');
  await page.setViewportSize({ width: 320, height: 568 });
  await page.goto('/');
  await press('Start');
  await sees('Source', 'held back');
  await press('Force');
  await sees('Report', '11 handed back');

  const box = await page.getByLabel('Report', { exact: true }).boundingBox();
  expect(await page.evaluate(() => scrollY)).toBe(0);
  expect(box!.y + box!.height).toBeLessThan(568);
});

it.each(['100%', '200%'])('fits 320 px with text at %s', async (fontSize) => {
  await holdRequests('/api/uploads');
  await page.setViewportSize({ width: 320, height: 568 });
  await page.goto('/');
  await page.addStyleTag({ content: `html { font-size: ${fontSize} }` });
  const file = { name: 'x'.repeat(200), mimeType: 'image/jpeg', buffer: Buffer.from('x') };
  await page.locator('[type=file]').setInputFiles(file);
  await sees('Running', 'xxx');
  expect(await widthOfPage()).toBe(320);
  await press('Force');
  await sees('Handed back', 'Requeue 1');
  expect(await widthOfPage()).toBe(320);

  await page.getByRole('link', { name: 'Editor' }).click();
  await page.getByRole('textbox', { name: 'Draft' }).fill('x'.repeat(12_000));
  await sees('Outbox', 'refused');
  expect(await widthOfPage()).toBe(320);
});

it('says so when the browser denies storage', async () => {
  await page.addInitScript(() => {
    IDBFactory.prototype.open = () => {
      throw new DOMException('Denied.', 'SecurityError');
    };
  });
  await page.goto('/');
  await sees('Uploads', 'Files cannot be stored');
  await sees('Problem', 'StoreError');
  await page.getByRole('link', { name: 'Editor' }).click();
  await sees('Storage', 'cannot store your edits');
});

it.each([
  ['PUT', '/api/draft', { text: 'no revision' }, 'An edit needs'],
  ['POST', '/api/uploads', {}, 'Idempotency-Key'],
])('refuses a bad %s to %s, and says why', async (method, path, body, reason) => {
  const headers = { 'Content-Type': 'application/json' };
  const response = await fetch(origin + path, { method, headers, body: JSON.stringify(body) });
  expect(response.status).toBe(400);
  expect((await response.json()).message).toContain(reason);
});
