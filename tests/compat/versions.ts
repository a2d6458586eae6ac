/** The versions that the suites here run. docs/support.md lists the same, and a test checks that. */
export const ANGULAR = ['19.0.0', '19.2.25', '20.0.0', '22.3.4'];
export const NEST = ['10.4.22', '12.6.3'];
export const FAKE_TIMERS = ['11.3.0', '15.5.0'];

/** Each API with an SDK of its time. */
export const OTEL = [
  { api: '1.3.0', sdk: '1.8.0', tracing: 'sdk-trace-base' },
  { api: '1.8.0', sdk: '1.24.1', tracing: 'sdk-trace-base' },
  { api: '1.10.0', sdk: '3.1.2', tracing: 'sdk-trace' },
];
