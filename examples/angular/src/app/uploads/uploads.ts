import { Component, inject } from '@angular/core';
import { Slider } from '../slider';
import { FileStore } from './file-store';
import { Pipeline } from './pipeline';
import { Report } from './report';
import { Settings } from './settings';
import { Timeline } from './timeline';
import { Uploader } from './uploader';

@Component({
  selector: 'app-uploads',
  imports: [Pipeline, Report, Slider, Timeline],
  templateUrl: './uploads.html',
  styleUrl: './uploads.css',
  host: { class: 'page' },
})
export class Uploads {
  protected readonly settings = inject(Settings);
  protected readonly store = inject(FileStore);
  protected readonly uploader = inject(Uploader);

  protected add(picker: HTMLInputElement): void {
    this.uploader.add([...(picker.files ?? [])]);
    // Or picking the same file again would be no change.
    picker.value = '';
  }
}
