import { openLine } from './line';
import { startRabbit, startRedis } from './servers';

export const failure = (reason) => expect.objectContaining({ code: 'STORE_FAILED', reason });

/** Runs a private broker for the length of a test file. */
function useServer(start) {
  const server = {} as Awaited<ReturnType<typeof startRabbit>>;
  beforeAll(async () => void Object.assign(server, await start()), 180_000);
  afterAll(() => server.stop?.());
  return server;
}

export function useRedis() {
  const server = useServer(startRedis);
  const backend = {
    target: () => ({ kind: 'bullmq', address: server.url }),
    async line(target) {
      const line = await openLine(target);
      const loseClaims = (name) =>
        line.client.connection.del(`bull:${name}:item-0:lock`, `bull:${name}:stalled-check`);
      return { ...line, loseClaims };
    },
    ignoresRepeatedIds: true,
    extraCrashes: 0,
    extraCapacity: 0,
  };
  return { server, backend };
}

export function useRabbit() {
  const server = useServer(startRabbit);
  const backend = {
    target: () => ({ kind: 'rabbitmq', address: server.url }),
    async line(target) {
      const line = await openLine(target);
      return { ...line, loseClaims: async () => line.drop() };
    },
    ignoresRepeatedIds: false,
    extraCrashes: 1,
    extraCapacity: 2,
  };
  return { server, backend };
}
