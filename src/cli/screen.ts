import { cut, printable } from '../support/printable.js';

/** Its text may hold anything that the service sent: it is escaped here, on its way out. */
export interface ScreenLine {
  text: string;
  style?: keyof typeof STYLES;
  /** A row of the table is cut where other text would wrap. */
  isRow?: boolean;
}

const STYLES = { bold: 1, red: 31, green: 32, yellow: 33 };

export function paint({ text, style }: ScreenLine, hasColour: boolean): string {
  return style && hasColour ? `\x1b[${STYLES[style]}m${printable(text)}\x1b[0m` : printable(text);
}

/** Leaves the last row to the cursor, or the screen would scroll. */
export function fit(lines: ScreenLine[], rows: number, columns: number): ScreenLine[] {
  const all = lines.flatMap((line) => {
    const text = printable(line.text);
    return (line.isRow ? [text] : wrap(text, columns)).map((part) => ({ ...line, text: part }));
  });
  if (all.length >= rows) {
    const hidden = all.splice(Math.max(1, rows - 2));
    all.push({ text: `${hidden.length} more lines; --once prints them all.` });
  }
  return all.map((line) => ({ ...line, text: cut(line.text, columns) }));
}

/** Wrapping is off within this one write only, so no way of ending leaves the terminal changed. */
export function redraw(lines: string[]): string {
  return `\x1b[H\x1b[?7l${lines.map((line) => `\x1b[2K${line}\n`).join('')}\x1b[J\x1b[?7h`;
}

/** Breaks between clauses only, so that a figure stays with its word. */
function wrap(text: string, columns: number): string[] {
  const [first = '', ...clauses] = text.split(/(?<=[,:.] | {3})|(?<= )(?=\()/);
  const indent = text.startsWith(' ') ? '    ' : '  ';
  const lines = [];
  let line = first;
  for (const clause of clauses) {
    if ((line + clause).trimEnd().length <= columns) line += clause;
    else {
      lines.push(line.trimEnd());
      line = indent + clause;
    }
  }
  return [...lines, line];
}
