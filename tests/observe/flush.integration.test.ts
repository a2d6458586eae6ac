import { start } from '../node/process.js';

it.each([
  ['clean', 0, 'completed', 'drained true true'],
  ['stuck', 1, 'abandoned', 'timed-out false false'],
])(
  'exports the last metrics and spans before a %s process exits',
  async (mode, code, items, outcome) => {
    const service = start('tests/observe/flushing-service.ts', [mode]);
    await service.waitFor(/ready/);
    const ending = await service.stop('SIGTERM');
    expect(ending.code).toBe(code);
    expect(ending.stdout.split('\n')).toEqual(
      expect.arrayContaining([
        `rx_drain.stage.items mail ${items} 3`,
        'rx_drain.queue.usage mail 0',
        `rx_drain.shutdown.duration ${outcome} 1`,
        'span process mail',
        'span shutdown resources',
        'span shutdown',
      ]),
    );
  },
);
