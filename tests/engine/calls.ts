import { Session } from 'node:inspector/promises';
import { join } from 'node:path';

/** How many calls `work` makes to the library's functions. Unlike its time, that never varies. */
export async function callsDuring(work) {
  const source = join(__dirname, '../../src');
  const session = new Session();
  session.connect();
  try {
    await session.post('Profiler.enable');
    await session.post('Profiler.startPreciseCoverage', { callCount: true });
    await work();
    const { result } = await session.post('Profiler.takePreciseCoverage');
    return result
      .filter(({ url }) => url.includes(source))
      .flatMap(({ functions }) => functions)
      .reduce((calls, { ranges }) => calls + ranges[0].count, 0);
  } finally {
    session.disconnect();
  }
}
