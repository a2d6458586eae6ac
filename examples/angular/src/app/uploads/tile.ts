import { Component, computed, input } from '@angular/core';

/** Stands in for a thumbnail: a made-up file's number, or a real one's name. */
@Component({
  selector: 'app-tile',
  template: '<bdi>{{ label() }}</bdi>',
  host: {
    '[style.--hue]': '(upload().number ?? name().length) * 47',
    '[style.--digits]': 'label().length',
    '[title]': 'name()',
  },
  styles: `
    :host {
      display: grid;
      place-items: center;
      aspect-ratio: 1;
      min-height: 0;
      overflow: hidden;
      border-radius: 0.5rem;
      background: linear-gradient(
        150deg,
        oklch(0.85 0.09 var(--hue)),
        oklch(0.72 0.12 calc(var(--hue) + 40))
      );
      color: var(--page);
      font-size: clamp(0.625rem, 2.125rem / var(--digits), 0.875rem);
      font-weight: 700;
      line-height: 1.1;
      text-align: center;
    }
  `,
})
export class Tile {
  readonly upload = input.required<{ number?: number; file?: File }>();
  /** A small tile has room only for the name's ending. */
  readonly isSmall = input(false);

  protected readonly name = computed(() => this.upload().file?.name ?? '');
  protected readonly label = computed(() => {
    const ending = /\.(\w{1,4})$/.exec(this.name())?.[1] ?? 'file';
    return String(this.upload().number ?? (this.isSmall() ? ending : this.name()));
  });
}
