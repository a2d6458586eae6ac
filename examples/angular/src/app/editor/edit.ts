import { ifAllowed } from '../storage';

/** The same after a reload. It is stored only between two pages, since a duplicated tab copies that. */
export const THIS_TAB: string =
  ifAllowed(() => sessionStorage['editor.tab']) ?? String(Math.random());
const forgetTab = () => ifAllowed(() => sessionStorage.removeItem('editor.tab'));
forgetTab();
addEventListener('pageshow', forgetTab);
addEventListener('pagehide', () => ifAllowed(() => (sessionStorage['editor.tab'] = THIS_TAB)));

/** The server refuses a longer draft. */
export const MAX_LENGTH = 10_000;

/** The draft as the server has it. */
export interface Saved {
  /** The server makes a new one at each change. */
  revision: string;
  text: string;
}

/** The whole text after a keystroke, with what the server needs to tell whether it may save it. */
export interface Edit {
  text: string;
  /** The revision that the user started from. */
  revision: string;
  /** A session is the typing in one tab, from one starting text. */
  session: string;
  /** The tab that it was typed in. */
  tab: string;
  /**
   * How many edits of each session the text includes on top of `revision`. Offline, the user cannot
   * learn the revisions of their own edits, so this keeps those from conflicting with each other.
   */
  includes: Record<string, number>;
}

/** Begins a session from the server's text, or from an edit that has yet to reach the server. */
export function startFrom(start: Saved & Partial<Edit>): Edit {
  const { text, revision, includes = {} } = start;
  return { text, revision, includes, session: crypto.randomUUID(), tab: THIS_TAB };
}

export function nextEdit(last: Edit, text: string): Edit {
  const count = (last.includes[last.session] ?? 0) + 1;
  return { ...last, text, includes: { ...last.includes, [last.session]: count } };
}

/** Whether `later` was typed over `earlier`, or is the same edit. */
export function covers(later: Edit, earlier: Edit): boolean {
  return Object.entries(earlier.includes).every(
    ([session, count]) => later.includes[session] >= count,
  );
}
