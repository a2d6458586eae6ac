// A worker that handles 16 items, each for a moment, and prints the length of their texts.
import { setTimeout as sleep } from 'node:timers/promises';
import { reduce, take } from 'rxjs';
import { connect, type Target } from './targets';

const [kind, address, name = 'orders'] = process.argv.slice(2);

connect({ kind, address } as Target).then(async (client) => {
  const queue = client.queue<{ text: string }>({ name });
  await queue
    .consume((item) => sleep(50).then(() => item.text.length), { concurrency: 16 })
    .pipe(
      take(16),
      reduce((sum, length) => sum + length),
    )
    .forEach(console.log);
  await queue.close();
  await client.close();
});
