import { Project } from './project.js';
import { OTEL } from './versions.js';

test.each(OTEL)("OpenTelemetry's API $api gets metrics and spans", ({ api, sdk, tracing }) => {
  const project = new Project(
    `@opentelemetry/api@${api}`,
    `@opentelemetry/sdk-metrics@${sdk}`,
    `tracing@npm:@opentelemetry/${tracing}@${sdk}`,
  );
  expect(JSON.parse(project.run(process.execPath, project.add('otel.mjs')))).toEqual({
    completed: 2,
    timed: 2,
    spans: expect.arrayContaining(['process mail', 'shutdown consumers', 'shutdown']),
  });
});

test.each(['1.0.4', '1.2.0'])('instrument says that the API %s is too old', (api) => {
  const project = new Project(`@opentelemetry/api@${api}`);
  const program = "require('rx-drain/otel').instrument(new (require('rx-drain').Shutdown)())";
  expect(() => project.run(process.execPath, '-e', program)).toThrow(
    'rx-drain/otel needs @opentelemetry/api 1.3 or later',
  );
});
