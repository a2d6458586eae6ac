import { useBackend, type Backend } from '../backend';
import { acknowledgement } from './acknowledgement';
import { administration } from './administration';
import { batches } from './batches';
import { deadLetters } from './dead-letters';
import { delays } from './delays';
import { delivery } from './delivery';
import { ids } from './ids';
import { keys } from './keys';
import { processes } from './processes';
import { retries } from './retries';
import { steering } from './steering';
import { stopping } from './stopping';

/** What every durable queue does alike. */
export function conformance(backend: Backend) {
  const world = useBackend(backend);
  const parts = [delivery, delays, keys, batches, retries, steering, deadLetters, administration];
  for (const part of [
    ...parts,
    ids,
    acknowledgement,
    stopping,
    ...(backend.isInPage ? [] : [processes]),
  ]) {
    describe(part.name, () => part(world, backend));
  }
}
