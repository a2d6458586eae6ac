/* Which `Shutdown` each part of a scenario comes under, whether by its option or by finding it. */
import type { ChainPlan, ConsumerPlan, Owner, QueuePlan, Scenario } from './scenario.js';
import type { StreamPlan } from './scenario.js';

/** @returns A copy in which each `owner` is spelt out, and `findsOwner` is set only where it can. */
export function withOwners(scenario: Scenario): Scenario {
  const queue = scenario.queue && ownQueue(scenario.queue);
  const ownChain = (chain: ChainPlan) => {
    if (chain.intoQueue && queue) return ownStream(chain, queue.owner);
    return ownStream(chain, undefined, !chain.source.ungated);
  };
  return { ...scenario, queue, chains: scenario.chains.map(ownChain) };
}

/** The books cannot follow a queue that joins later, so such a queue is given the option. */
function ownQueue(queue: QueuePlan): QueuePlan {
  const brings = ({ spawned, owner, stages }: ConsumerPlan) => spawned ?? (owner && stages[0]);
  const [first] = queue.consumers;
  // A stage whose `until` has emitted already never subscribes to the consumer.
  const isPrompt = first?.joinsAt === undefined && !JSON.stringify(first ?? {}).includes('until');
  const joinsAtOnce =
    first && brings(first) && first.owner !== 'child' && isPrompt && !queue.watched;
  const owner = queue.owner ?? (queue.consumers.some(brings) ? 'root' : undefined);
  return {
    ...queue,
    owner,
    findsOwner: !queue.owner && joinsAtOnce ? true : undefined,
    consumers: queue.consumers.map((consumer) => ownStream(consumer, owner)),
  };
}

function ownStream<T extends StreamPlan>(plan: T, ofQueue?: Owner, isGated = false): T {
  if (!plan.owner) return { ...plan, owner: plan.spawned ? 'root' : ofQueue, findsOwner: true };
  return plan.spawned || isGated ? plan : { ...plan, findsOwner: undefined };
}
