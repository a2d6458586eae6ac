import { provideHttpClient, withFetch } from '@angular/common/http';
import { inject, provideBrowserGlobalErrorListeners } from '@angular/core';
import { bootstrapApplication } from '@angular/platform-browser';
import {
  RedirectCommand,
  Router,
  provideRouter,
  withNavigationErrorHandler,
  withRouterConfig,
  type Routes,
} from '@angular/router';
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
    provideRouter(
      routes,
      // Without this, a guard that refuses Back overwrites the entry that the user wanted to go to.
      withRouterConfig({ canceledNavigationResolution: 'computed' }),
      // `**` does not match an address that names an outlet, such as /(foo:bar).
      withNavigationErrorHandler(
        () =>
          new RedirectCommand(inject(Router).parseUrl('/not-found'), { skipLocationChange: true }),
      ),
    ),
    provideShutdown(),
  ],
}).catch(console.error);
