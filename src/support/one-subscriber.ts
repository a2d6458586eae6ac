import { Observable, type Subscriber } from 'rxjs';

/** A second subscriber would be a second consumer, and each would take items from the other. */
export function forOneSubscriber<T>(subscribe: (subscriber: Subscriber<T>) => void): Observable<T> {
  let isTaken = false;
  return new Observable((subscriber) => {
    if (isTaken) {
      throw new TypeError(
        'A consume Observable takes one subscriber at a time. To send its results two ways, as with partition, use broadcast. For another consumer, call consume again.',
      );
    }
    isTaken = true;
    subscriber.add(() => (isTaken = false));
    subscribe(subscriber);
  });
}
