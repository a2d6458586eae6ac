/** Shadows a method on one object. @returns A function that puts back what was there. */
export function override(
  target: object,
  name: string,
  method: (...args: never) => unknown,
): () => void {
  const own = Object.getOwnPropertyDescriptor(target, name);
  Object.assign(target, { [name]: method });
  return () => {
    if (own) Object.defineProperty(target, name, own);
    else Reflect.deleteProperty(target, name);
  };
}
