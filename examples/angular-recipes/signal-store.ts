// Finishes a SignalStore's work when it is destroyed. `rxMethod` then unsubscribes from its
// pipeline, so that only hands each item to a queue. It uses `submit`, since unsubscribing from
// `submit$` would cancel the item, and reports failures to something that outlives the store.
import { HttpClient } from '@angular/common/http';
import { ErrorHandler, inject } from '@angular/core';
import { patchState, signalStore, withMethods, withState } from '@ngrx/signals';
import { rxMethod } from '@ngrx/signals/rxjs-interop';
import { injectWorkQueue } from 'rx-drain/angular';
import { noop, tap } from 'rxjs';

type Todo = { id: string };

export const TodoStore = signalStore(
  withState({ saved: [] as Todo[] }),
  withMethods((store, http = inject(HttpClient), errors = inject(ErrorHandler)) => {
    const queue = injectWorkQueue<Todo>({ name: 'todos', capacity: 20, maxWaiting: 0 });
    const send = (todo: Todo) => http.put(`/api/todos/${todo.id}`, todo);
    // Each item tells its own sender of a failure or a stop.
    queue.consume(send).subscribe({ error: noop });

    const submit = (todo: Todo) =>
      queue.submit(todo).then(
        () => patchState(store, ({ saved }) => ({ saved: [...saved, todo] })),
        (cause) => errors.handleError(new Error(`Todo ${todo.id} was not saved.`, { cause })),
      );
    return { save: rxMethod<Todo>(tap(submit)) };
  }),
);
