import { useBackend, type Backend } from '../backend';
import { deadLetters } from './dead-letters';
import { delivery } from './delivery';
import { keys } from './keys';
import { processes } from './processes';
import { stopping } from './stopping';

/** What every durable queue does alike. */
export function conformance(backend: Backend) {
  const world = useBackend(backend);
  for (const part of [delivery, keys, deadLetters, stopping, processes]) {
    describe(part.name, () => part(world, backend));
  }
}
