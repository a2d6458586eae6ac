import { identity, takeUntil, tap } from 'rxjs';
import { acknowledge, boundedConcatMap, pull, withAck, type Shutdown } from 'rx-drain';
import type { Mistake } from './mistake';
import type { World } from './world';

interface Message {
  id: number;
  ack(): Promise<void>;
  nack(): Promise<void>;
}

const answers = { ack: ({ ack }: Message) => ack(), nack: ({ nack }: Message, _) => nack() };
const gatedMessages = (world: World, shutdown: Shutdown) =>
  pull<Message>(world.messages).pipe(takeUntil(shutdown.requested$));

/** Mistakes in answering a broker. */
export const acknowledgements: Record<string, Mistake> = {
  'a message is acknowledged as it arrives': {
    hint: /Acknowledged early[^]*withAck/,
    handsBack: true,
    program: (world, isMended) => (shutdown) =>
      gatedMessages(world, shutdown).pipe(
        isMended ? withAck(answers) : tap(answers.ack),
        boundedConcatMap(({ id }) => world.save(id), { drain: 'running', onAbandon() {} }),
      ),
  },

  'acknowledge() comes before the write': {
    hint: /Acknowledged early[^]*acknowledge\(\)/,
    handsBack: true,
    program: (world, isMended) => (shutdown) =>
      gatedMessages(world, shutdown).pipe(
        withAck(answers),
        boundedConcatMap(world.parse),
        isMended ? identity : acknowledge(),
        boundedConcatMap(({ id }) => world.save(id), { drain: 'running', onAbandon() {} }),
      ),
  },

  'a finally block acknowledges a failure': {
    hint: /Acknowledged early[^]*never finished/,
    handsBack: true,
    program: (world, isMended) => (shutdown) => {
      const store = async ({ id, ack, nack }: Message) => {
        const saved = id === 1 ? Promise.reject(new Error('Deadlock.')) : world.save(id);
        await (isMended ? saved.then(ack, nack) : saved.finally(ack).catch(() => {}));
      };
      return gatedMessages(world, shutdown).pipe(boundedConcatMap(store));
    },
  },

  'a handler acknowledges beside withAck': {
    hint: /Answered twice[^]*withAck/,
    harm: 'answered twice',
    program: (world, isMended) => (shutdown) => {
      const store = async ({ id, ack }: Message) => {
        await world.save(id);
        if (!isMended) await ack();
      };
      return gatedMessages(world, shutdown).pipe(withAck(answers), boundedConcatMap(store));
    },
  },

  'one path of a handler forgets to acknowledge': {
    hint: /Unanswered[^]*finished, but[^]*every path/,
    harm: 'unanswered',
    program: (world, isMended) => (shutdown) => {
      const store = async ({ id, ack }: Message) => {
        await world.save(id);
        if (id % 2 === 0 || isMended) await ack();
      };
      return gatedMessages(world, shutdown).pipe(boundedConcatMap(store));
    },
  },

  'ack does not return its promise': {
    hint: /Unanswered[^]*after the shutdown had ended[^]*[Rr]eturn/,
    harm: 'unanswered',
    program: (world, isMended) => (shutdown) =>
      gatedMessages(world, shutdown).pipe(
        withAck({ ...answers, ack: isMended ? answers.ack : ({ ack }) => void ack() }),
        boundedConcatMap(({ id }) => world.save(id)),
      ),
  },

  'nack does nothing': {
    hint: /Unanswered[^]*not finished[^]*nack/,
    harm: 'unanswered',
    handsBack: true,
    program: (world, isMended) => (shutdown) =>
      gatedMessages(world, shutdown).pipe(
        withAck({ ...answers, nack: isMended ? answers.nack : () => {} }),
        boundedConcatMap(({ id }) => world.save(id), { drain: 'running' }),
      ),
  },
};
