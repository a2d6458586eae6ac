import { Component } from '@angular/core';
import { RouterLink } from '@angular/router';

@Component({
  selector: 'app-not-found',
  imports: [RouterLink],
  template: `
    <h1>No such page</h1>
    <p>
      Nothing is at this address. Go to the <a routerLink="/uploads">upload queue</a> or the
      <a routerLink="/editor">editor</a>.
    </p>
  `,
  styles: 'a { color: var(--running); }',
  host: { class: 'page' },
})
export class NotFound {}
