import {
  button,
  command,
  errors,
  eventually,
  failNextList,
  holdRequests,
  origin,
  page,
  press,
  received,
  sees,
  set,
} from './session.js';
import {
  add,
  cancel,
  counts,
  fileOf,
  hasArrived,
  names,
  numbers,
  open,
  select,
  startFull,
} from './uploads.js';

const report = () => page.getByLabel('Report', { exact: true }).innerText();
const focused = () =>
  page.evaluate(
    () => document.activeElement.ariaLabel ?? document.activeElement.textContent.trim(),
  );

describe('a run', () => {
  it('reads the source only while there is room, and drains what it accepted, on any route', async () => {
    const release = await startFull();
    await sees('Source', 'held back');
    expect(await names('Running')).toEqual(['IMG_001', 'IMG_002']);
    expect(await names('Queued')).toEqual(['IMG_003', 'IMG_004', 'IMG_005']);
    await press('Drain');
    await page.locator('[aria-current=step]', { hasText: 'consumers' }).waitFor();
    await page.getByRole('link', { name: 'Editor' }).click();
    await sees('Uploads', 'draining');

    release();
    await eventually(async () => expect(await numbers('upload')).toEqual([1, 2, 3, 4, 5]));
    await page.goBack();

    await sees('Report', 'Drained: 5 uploaded.');
  });

  it('cancels its requests at the deadline, and resumes the files that it handed back', async () => {
    const release = await startFull({ Grace: 500 });
    release((route) => route.continue({ url: `${origin}/api/uploads?ms=60000` }));
    await eventually(async () => expect(await numbers('begun')).toEqual([1, 2]));
    await press('Drain');
    await sees('Report', 'Stopped at the deadline: 0 uploaded, 5 handed back');
    await eventually(async () => expect(await numbers('cancelled')).toEqual([1, 2]));

    await page.unrouteAll();
    await press('Resume');

    await sees('Report', 'Finished: 5 uploaded.');
    expect(await numbers('upload')).toEqual([1, 2, 3, 4, 5]);
  });

  it('follows the concurrency up and down, and never shows more than its limit', async () => {
    await startFull();
    await set({ Concurrency: 6 });
    await counts(['3 queued', '6 running']);
    await set({ Concurrency: 1 });
    await sees('Running', '6, going down to 1');
  });

  it('uploads every byte, waits while offline, and says that it finished', async () => {
    await open();
    await sees('Autosave', 'All edits saved');
    await page.context().setOffline(true);
    await failNextList('files');
    const files = [fileOf('a <b>é 100%.jpg', 9_000_001), fileOf('empty', 0), fileOf('tiny')];
    await add(files);
    await sees('Uploads', 'paused: offline');
    await page.context().setOffline(false);

    await hasArrived(files);
    await sees('Report', /^Finished: 3 uploaded\.$/);
  });

  it('is left to its tab, and taken over when that tab goes to another page', async () => {
    await startFull();
    const second = await page.context().newPage();
    await second.goto('/');
    await sees('Uploads', 'Uploading in another tab', second);
    await press('Drain', second);
    await sees('Report', 'Draining');
    expect(await numbers('begun')).toEqual([]);

    await page.goto('/api/received');

    await sees('Report', 'Drained: 5 uploaded.', second);
    expect(await numbers('upload')).toEqual([1, 2, 3, 4, 5]);
  });
});

describe('cancelling', () => {
  it('takes only the chosen file at a double click', async () => {
    const release = await startFull();
    await press('Drain');
    await select('IMG_003');
    await press('Cancel');
    await eventually(async () => expect(await names('Queued')).toHaveLength(2));
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    release();
    await sees('Report', /4 uploaded.* 1 cancelled/);
    expect(await numbers('upload')).toEqual([1, 2, 4, 5]);
  });

  it('takes the chosen file although the files have moved since', async () => {
    const release = await startFull();
    await press('Drain');
    await select('IMG_004');
    await set({ Concurrency: 3 });
    await counts(['2 queued', '3 running']);
    await press('Cancel');
    release();
    await sees('Report', /4 uploaded.* 1 cancelled/);
    expect(await numbers('upload')).toEqual([1, 2, 3, 5]);
  });

  it('lists a running and a queued file, through a reload, and puts one back', async () => {
    const release = await startFull();
    await press('Drain');
    await cancel('IMG_004');
    await cancel('IMG_001');
    release();
    await sees('Report', /3 uploaded.* 2 cancelled/);
    await page.reload();
    await sees('Set aside', /IMG_001.*IMG_004/s);

    await select('IMG_004');
    await press('Put back');

    await sees('Report', 'Finished: 4 uploaded, 1 cancelled');
    expect(await numbers('upload')).toEqual([2, 3, 4, 5]);
  });

  it.each([
    ['cancelled', () => cancel('landed.jpg'), true],
    ['forced', () => press('Force'), false],
  ])(
    'agrees with the server on a file that is %s during its last part',
    async (_, stop, isAnswered) => {
      const file = fileOf('landed.jpg');
      const release = await holdRequests('/api/uploads');
      await open();
      const sent = page.waitForRequest('/api/uploads?ms=*');
      await add([file]);
      // The server gets the part, but the page does not hear so yet.
      const headers = (await sent).headers();
      await page.request.post('/api/uploads', { headers, data: file.buffer });
      await hasArrived([file]);

      await stop();
      if (isAnswered) release();

      await counts(['1 uploaded', '0 cancelled']);
      if (isAnswered) await sees('Uploaded', 'too late to cancel');
      await hasArrived([file]);
    },
  );
});

describe('after a reload', () => {
  it('goes on with its settings, its counts and the part that it had reached', async () => {
    const offsets: string[] = [];
    let stopAt = '500';
    await page.route('/api/uploads?ms=*', async (route) => {
      const offset = route.request().headers()['upload-offset'];
      offsets.push(offset);
      if (offset !== stopAt) await route.continue();
    });
    await open({ Concurrency: 1 });
    const files = [fileOf('first'), fileOf('half.jpg', 1_000)];
    await add(files);
    await page.locator('progress[value="0.5"]').waitFor();
    await eventually(async () => expect(offsets).toContain('500'));

    stopAt = '';
    offsets.length = 0;
    await page.reload();

    expect(await page.getByRole('slider', { name: 'Concurrency' }).inputValue()).toBe('1');
    await sees('Report', 'Resumed where it left off. Finished: 2 uploaded.');
    await hasArrived(files);
    expect(offsets).toEqual(['500', '625', '750', '875']);
  });

  it('finishes a drain with the files that it had accepted, and no others', async () => {
    const gates = new Map<string, () => Promise<void>>();
    await page.route('/api/uploads?ms=*', (route) => {
      gates.set(route.request().headers()['upload-name'], () => route.continue());
    });
    const pass = (name: string) => eventually(() => gates.get(name)());
    await open({ Capacity: 1, Concurrency: 1, Grace: 20_000 });
    await add(['a', 'b', 'c', 'd'].map((name) => fileOf(name)));
    await counts(['1 queued', '1 running']);
    await press('Drain');
    await pass('a');
    await eventually(async () => expect(gates.has('b')).toBe(true));
    await counts(['1 uploaded', '0 queued']);

    gates.delete('b');
    await page.reload();
    await sees('Report', /Resumed.*Draining/);
    await pass('b');

    await sees('Report', 'Drained: 2 uploaded, 2 handed back');
    expect([...gates.keys()]).toEqual(['a', 'b']);
  });

  it('makes up more files, and repeats no name', async () => {
    const release = await startFull();
    await press('Drain');
    release();
    await sees('Report', '5 uploaded');
    await page.reload();
    await holdRequests('/api/uploads');
    await sees('Autosave', 'All edits saved');
    await press('Start');
    await sees('Running', 'IMG_006');

    await page.reload();
    await set({ Concurrency: 3 });

    await sees('Queued', 'IMG_011');
  });
});

it('comes back from the back/forward cache to its run, and to what another tab has done', async () => {
  await startFull();
  // Playwright cannot follow a page out of that cache.
  const session = await page.context().newCDPSession(page);
  const run = async (expression: string) =>
    (await session.send('Runtime.evaluate', { expression })).result.value;
  const shows = (text: string) =>
    eventually(async () => expect(await run('document.body.textContent')).toContain(text));
  const awayAndBack = async (meanwhile?: () => Promise<void>) => {
    await run('window.isCached = false; onpageshow = (event) => (isCached = event.persisted)');
    await run('location.href = "/api/received"');
    await eventually(async () => expect(await run('location.pathname')).toBe('/api/received'));
    await meanwhile?.();
    await run('history.back()');
    await eventually(async () => expect(await run('window.isCached')).toBe(true));
  };

  await awayAndBack();
  await shows('2 running');
  await run(
    '[...document.querySelectorAll("button")].find((each) => each.innerText === "Force").click()',
  );
  await shows('5 handed back');
  await shows('Grace: 600000 ms');

  await awayAndBack(async () => {
    const second = await page.context().newPage();
    await second.goto('/');
    await press('Resume', second);
    await counts(['5 uploaded'], second);
    await second.close();
  });
  await shows('Finished: 5 uploaded');
  expect(await numbers('upload')).toEqual([1, 2, 3, 4, 5]);
});

describe('a failure', () => {
  it('is named when the server refuses every file, which is then kept and can be put back', async () => {
    const release = await startFull();
    await press('Drain');
    release((route) => route.fulfill({ status: 413 }));
    await counts(['5 failed']);
    await sees('Report', '5 failed');
    expect(await page.getByText(/^\s*drained/i).count()).toBe(0);
    await page.unrouteAll();
    await page.reload();
    await sees('Set aside', /IMG_001\s*The server refused it as too large \(413\)\./);

    await press('Put back all');

    await sees('Report', 'Finished: 5 uploaded.');
  });

  it('is what a 200 with no receipt is, while a fault that passes is tried again', async () => {
    const answers = {
      empty: [0, 1, 2].map(() => ({ json: {} })),
      flaky: [{ status: 500 }],
      login: [0, 1, 2].map(() => ({ body: '<h1>Log in</h1>', contentType: 'text/html' })),
    };
    await page.route('/api/uploads?ms=*', (route) => {
      const answer = answers[route.request().headers()['upload-name']].shift();
      return answer ? route.fulfill(answer) : route.continue();
    });
    await open();
    const files = Object.keys(answers).map((name) => fileOf(name));
    await add(files);

    await counts(['1 uploaded', '2 failed']);
    await sees(
      'Set aside',
      /empty\s*The answer had no receipt.*login\s*The answer had no receipt/s,
    );
    await hasArrived([files[1]]);
  });

  it('is explained in a few words when there are too many files', async () => {
    await holdRequests('/api/uploads');
    await open();
    await add(Array.from({ length: 620 }, (_, index) => fileOf(`${index + 1}.jpg`)));
    await sees(
      'Problem',
      /^Not added: 501.jpg, 502.jpg, 503.jpg and 117 more\. At most 500 files can wait\./,
    );
  });

  it("is named when the site's data is cleared during a run", async () => {
    const release = await startFull();
    await command('Storage.clearDataForOrigin', { origin, storageTypes: 'all' });
    release();
    await sees('Problem', /^This site's data was cleared/);
    expect(await report()).toContain('Nothing is being uploaded');
    await page.reload();
    await sees('Report', 'Add files of your own');
    expect(errors.splice(0).filter(({ message }) => !message.includes('cleared'))).toEqual([]);
  });
});

describe('the keyboard', () => {
  async function tabsTo(name: RegExp) {
    const target = page.locator(':is(button, label):focus-within', { hasText: name });
    let tabs = 0;
    for (; tabs < 40 && !(await target.count()); tabs++) await page.keyboard.press('Tab');
    return tabs;
  }

  it('has one stop for all the files', async () => {
    await startFull();
    await set({ Concurrency: 6 });
    await counts(['6 running']);
    await button('Force').focus();
    // The list, its four buttons, and the slider.
    expect(await tabsTo(/Capacity/)).toBe(6);
  });

  it('selects and cancels a file, and keeps its focus', async () => {
    await startFull();
    await press('Drain');
    await button('Force').focus();
    for (const key of ['Tab', 'ArrowDown', 'Tab', 'Enter']) await page.keyboard.press(key);
    await eventually(async () => expect(await names('Queued')).toHaveLength(2));
    expect(await focused()).toBe('Cancel');
    expect(await names('Set aside')).toEqual(['IMG_003']);
  });

  it('discards nothing and starts nothing at two presses of Enter', async () => {
    await startFull();
    await press('Force');
    await sees('Report', '5 handed back');
    await tabsTo(/Discard/);
    for (const key of ['Enter', 'Enter']) await page.keyboard.press(key);
    expect(await focused()).toBe('Discard all…');
    await counts(['5 handed back']);

    for (const key of ['Enter', 'Tab', 'Enter']) await page.keyboard.press(key);

    await sees('Report', 'Add files of your own');
    expect(await focused()).toBe('Discard all…');
    expect(await received('begun')).toEqual([]);
  });
});
