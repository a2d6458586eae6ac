import { Project } from './project.js';
import { FAKE_TIMERS } from './versions.js';

test.each(FAKE_TIMERS)('fake-timers %s passes the suite of rx-drain/testing', (version) => {
  const project = new Project(`@sinonjs/fake-timers@${version}`);
  expect(project.test('tests/testing/')).toMatch(/^Tests: +\d+ passed/m);
});

test.each(['9.1.2', '10.3.0', '11.2.2'])(
  'a sweep says that fake-timers %s is too old',
  (version) => {
    const project = new Project(`@sinonjs/fake-timers@${version}`);
    const program = "require('rx-drain/testing').sweepShutdown(() => require('rxjs').EMPTY)";
    expect(() => project.run(process.execPath, '-e', program)).toThrow(
      `need @sinonjs/fake-timers 11.3 or later; this is ${version}.`,
    );
  },
);
