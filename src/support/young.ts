/**
 * Marks a function that is a field of a short-lived object. V8 takes a function literal that is
 * assigned straight to a property for a method, and allocates it among the old objects. It then keeps
 * its whole pipeline alive until a full collection, which halves the speed of short pipelines.
 */
export function young<F>(callback: F): F {
  return callback;
}
