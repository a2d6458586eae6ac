import type { Attributes } from '@opentelemetry/api';
import type { ShutdownReport } from '../shutdown/report.js';

export const STAGE_NAME = 'rx_drain.stage.name';
export const ITEM_OUTCOME = 'rx_drain.item.outcome';
export const WAIT_REASON = 'rx_drain.wait.reason';
export const ITEM_STATE = 'rx_drain.item.state';

/** OpenTelemetry's word for a value that is not, or cannot be, told apart. */
export const OTHER = '_OTHER';

export function verdictOf({ outcome, ok, drainOk }: ShutdownReport): Attributes {
  return {
    'rx_drain.shutdown.outcome': outcome,
    'rx_drain.shutdown.ok': ok,
    'rx_drain.shutdown.drain_ok': drainOk,
  };
}
