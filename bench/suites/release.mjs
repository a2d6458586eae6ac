import { useLibrary } from '../contenders.mjs';
import { RELEASE, RELEASE_ENTRY, buildRelease } from '../peers/release.mjs';
import policies from './policies.mjs';
import { shapes } from './shapes.mjs';

const all = [...shapes, ...Object.entries(policies.cases).slice(1)];
const released = (name) => `${name}, in ${RELEASE}`;

export default {
  title: `Each shape and policy, beside itself in ${RELEASE}`,
  unit: 'millions of items a second',
  optIn: true,
  rounds: 5,
  setup: buildRelease,
  cases: Object.fromEntries(
    all.flatMap(([name, run]) => [
      [name, run],
      [released(name), () => (useLibrary(RELEASE_ENTRY), run())],
    ]),
  ),
  targets: all.map(([of]) => ({ of, to: released(of), atLeast: 1 })),
};
