import { Component, computed, input } from '@angular/core';

/** How many of the equal characters on either side are shown. */
const CONTEXT = 40;

/** Shows the part of a text that differs from another, marked, with a little of what is around it. */
@Component({
  selector: 'app-difference',
  template: `{{ parts().before }}<mark>{{ parts().own }}</mark
    >{{ parts().after }}`,
  styles: `
    mark {
      padding-inline: 0.125rem;
      border-radius: 0.125rem;
      background: var(--warn);
      color: var(--page);
    }
  `,
})
export class Difference {
  readonly text = input.required<string>();
  readonly other = input.required<string>();

  protected readonly parts = computed(() => {
    const [text, other] = [[...this.text()], [...this.other()]];
    const shorter = Math.min(text.length, other.length);
    let [head, tail] = [0, 0];
    while (head < shorter && text[head] === other[head]) head++;
    while (head + tail < shorter && text.at(-1 - tail) === other.at(-1 - tail)) tail++;
    const end = text.length - tail;
    return {
      before: (head > CONTEXT ? '…' : '') + text.slice(Math.max(0, head - CONTEXT), head).join(''),
      own: text.slice(head, end).join(''),
      after: text.slice(end, end + CONTEXT).join('') + (tail > CONTEXT ? '…' : ''),
    };
  });
}
