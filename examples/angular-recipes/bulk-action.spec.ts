// With `provideShutdownTesting()`, `whenStable` does not wait for a request that the test has yet
// to answer, and work that is left ends with the test.
import { provideHttpClient } from '@angular/common/http';
import { HttpTestingController, provideHttpClientTesting } from '@angular/common/http/testing';
import { TestBed } from '@angular/core/testing';
import { provideShutdownTesting } from 'rx-drain/angular';
import { Archiver } from './bulk-action';

export const providers = [
  provideHttpClient(),
  provideHttpClientTesting(),
  provideShutdownTesting(),
];

it('archives a mail', async () => {
  TestBed.configureTestingModule({ providers });
  const fixture = TestBed.createComponent(Archiver);

  fixture.componentInstance.archive([7]);
  await fixture.whenStable();
  TestBed.inject(HttpTestingController).expectOne('/api/mails/7/archive').flush(null);
  await fixture.whenStable();

  expect(fixture.nativeElement.textContent).toContain('1 of 1');
});
