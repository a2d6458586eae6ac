import { Project } from './project.js';

test.each([
  [
    'what many projects have',
    '@angular/core@19.2.25 @angular/common@19.2.25 bullmq@5.81.6 amqplib@0.10.9 @sinonjs/fake-timers@11.3.1 @opentelemetry/api@1.8.0 pg@8.11.5',
  ],
  [
    'versions that no entry can use',
    '@angular/core@12.2.17 @angular/common@12.2.17 bullmq@1.91.1 amqplib@0.5.6 @sinonjs/fake-timers@6.0.1 @opentelemetry/api@0.21.0 pg@7.18.2',
  ],
  ['a prerelease', '@angular/core@21.0.0-rc.0'],
])('it installs, and the operators work, beside %s', (_, packages) => {
  const project = new Project(...packages.split(' '));
  expect(project.run(process.execPath, project.add('operators.mjs'))).toBe('2,4,6\n');
});
