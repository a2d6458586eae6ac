// Node 20's types, which this project is checked against, do not have this module yet.
declare module 'node:sqlite' {
  export const DatabaseSync: new (
    path: string,
  ) => import('rx-drain/sqlite').SqliteDatabase & { close(): void };
}
