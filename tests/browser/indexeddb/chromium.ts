import { chromium } from 'playwright-core';

/** Starts Chromium with its storage in a folder. Playwright's usual contexts keep theirs in memory. */
export function launch(profile: string) {
  return chromium.launchPersistentContext(profile, {
    executablePath: process.env.CHROMIUM_PATH,
    args: ['--disable-gpu'],
    ignoreDefaultArgs: ['--disable-back-forward-cache'],
  });
}
