import { Component, input, model } from '@angular/core';

@Component({
  selector: 'app-slider',
  template: `
    <label>
      <span class="row">
        <span>{{ label() }}</span>
        <b aria-hidden="true">{{ value() }} {{ unit() }}</b>
      </span>
      <input
        #range
        type="range"
        [min]="step()"
        [max]="max()"
        [step]="step()"
        [value]="value()"
        [style.--fill]="(value() - step()) / (max() - step())"
        [attr.aria-valuetext]="value() + ' ' + unit()"
        (input)="value.set(range.valueAsNumber)"
      />
    </label>
    <p class="hint"><ng-content /></p>
  `,
  styles: `
    .row {
      gap: 0 0.25rem;
      font-size: 0.875rem;
    }
    input {
      display: block;
      width: 100%;
      height: 1.5rem;
      margin: 0;
      appearance: none;
      --edge: calc(0.5rem + var(--fill) * (100% - 1rem));
      background: linear-gradient(to right, var(--running) var(--edge), var(--line) 0) center / 100%
        0.25rem no-repeat;
      cursor: pointer;
    }
    input::-webkit-slider-thumb {
      appearance: none;
      width: 1rem;
      height: 1rem;
      border-radius: 50%;
      background: var(--running);
    }
    input::-moz-range-thumb {
      border: 0;
      border-radius: 50%;
      background: var(--running);
    }
    @media (forced-colors: active) {
      input {
        appearance: auto;
      }
    }
  `,
})
export class Slider {
  readonly label = input.required<string>();
  readonly value = model.required<number>();
  readonly max = input.required<number>();
  readonly step = input(1);
  readonly unit = input('');
}
