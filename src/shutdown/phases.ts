/** The phases of a shutdown, in order. They share one deadline. */
export const PHASES: readonly Phase[] = [
  'traffic',
  'requests',
  'producers',
  'consumers',
  'resources',
];

/**
 * 1. `traffic`: readiness fails, and the load balancer gets its delay.
 * 2. `requests`: servers stop; requests in flight finish, and can still enqueue.
 * 3. `producers`: queues start to close.
 * 4. `consumers`: queues, stages and tasks end.
 * 5. `resources`: pools and connections close.
 */
export type Phase = 'traffic' | 'requests' | 'producers' | 'consumers' | 'resources';

export const PRODUCERS = PHASES.indexOf('producers');
export const CONSUMERS = PHASES.indexOf('consumers');
export const RESOURCES = PHASES.indexOf('resources');
