import { Component, inject } from '@angular/core';
import { RouterLink, RouterLinkActive, RouterOutlet } from '@angular/router';
import { Outbox } from './editor/outbox';
import { Overview } from './uploads/overview';

@Component({
  selector: 'app-root',
  imports: [RouterLink, RouterLinkActive, RouterOutlet],
  template: `
    <header>
      <span class="brand">
        <svg viewBox="0 0 24 24" aria-hidden="true"><path d="M3 5h18M7 12h10M11 19h2" /></svg>
        rx-drain
      </span>
      <nav aria-label="Pages">
        <a routerLink="/uploads" routerLinkActive ariaCurrentWhenActive="page">Upload queue</a>
        <a routerLink="/editor" routerLinkActive ariaCurrentWhenActive="page">Editor</a>
      </nav>
      <div class="statuses">
        <span role="status" aria-label="Uploads">
          @if (uploads.badge(); as summary) {
            <span class="badge" [attr.data-tone]="summary.tone">{{ summary.text }}</span>
          }
        </span>
        <span role="status" aria-label="Autosave">
          <span class="badge" [attr.data-tone]="outbox.summary().tone">{{
            outbox.summary().text
          }}</span>
        </span>
      </div>
    </header>
    <main><router-outlet /></main>
  `,
  styleUrl: './app.css',
})
export class App {
  // Injected here, so that both resume their stored work on every route.
  protected readonly uploads = inject(Overview);
  protected readonly outbox = inject(Outbox);
}
