import { provideHttpClient, withFetch } from '@angular/common/http';
import { provideBrowserGlobalErrorListeners } from '@angular/core';
import { bootstrapApplication } from '@angular/platform-browser';
import { provideRouter, type Routes } from '@angular/router';
import { provideShutdown } from 'rx-drain/angular';
import { App } from './app/app';
import { Editor } from './app/editor/editor';
import { NotFound } from './app/not-found';
import { Uploads } from './app/uploads/uploads';

const routes: Routes = [
  { path: 'uploads', title: 'Upload queue · rx-drain', component: Uploads },
  {
    path: 'editor',
    title: 'Editor · rx-drain',
    component: Editor,
    canDeactivate: [(editor: Editor) => editor.mayLeave()],
  },
  { path: '', pathMatch: 'full', redirectTo: 'uploads' },
  { path: '**', title: 'No such page · rx-drain', component: NotFound },
];

bootstrapApplication(App, {
  providers: [
    provideBrowserGlobalErrorListeners(),
    provideHttpClient(withFetch()),
    provideRouter(routes),
    provideShutdown(),
  ],
}).catch(console.error);
