import type { ComponentChildren, VNode } from "preact";
import { linkWith } from "../lib/address.ts";

export interface Column<Row> {
  readonly title: string;
  /** `number` aligns right; `grow` takes the spare room, and is cut; `wide` is hidden on a phone. */
  readonly look?: string;
  cell(row: Row): ComponentChildren;
}

interface TableProps<Row> {
  rows: readonly Row[];
  columns: readonly Column<Row>[];
  keyOf(row: Row, index: number): string | number;
}

export function Table<Row>({ rows, columns, keyOf }: TableProps<Row>): VNode {
  return (
    <div class="scrolls">
      <table>
        <thead>
          <tr>
            {columns.map(({ title, look }) => (
              <th key={title} class={look} scope="col">
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf(row, index)}>
              {columns.map(({ title, look, cell }) => (
                <td key={title} class={look}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

interface PagerProps {
  cursor: string | undefined;
  next: string | number | null;
  words: readonly [first: string, next: string];
}

/** The API's cursors only go forward; the browser's back button goes back. */
export function Pager({ cursor, next, words }: PagerProps): VNode | null {
  if (cursor === undefined && next === null) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {cursor !== undefined && (
        <a class="button" href={linkWith({ cursor: null })}>
          {words[0]}
        </a>
      )}
      {next !== null && (
        <a class="button" href={linkWith({ cursor: next })} onClick={() => scrollTo(0, 0)}>
          {words[1]}
        </a>
      )}
    </nav>
  );
}
