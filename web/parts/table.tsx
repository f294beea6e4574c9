import type { ComponentChildren, VNode } from "preact";
import { linkWith, useAddress } from "../lib/address.ts";
import { number } from "../lib/format.ts";

const ROWS_PER_PAGE = 100;

export interface Column<Row> {
  readonly title: string;
  /**
   * `number` aligns right, and `grow` takes the spare room. On a phone a row is a card, in which
   * `lead` is the heading, and every cell that is not `bare` has its title before it.
   */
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
              {columns.map(({ title, look, cell }) => {
                const value = cell(row);
                return (
                  <td
                    key={title}
                    class={look}
                    data-title={title}
                    data-none={value === "–" || undefined}
                  >
                    {value}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** For rows that are all at hand. */
export function PagedTable<Row>({ rows, ...rest }: TableProps<Row>): VNode {
  const { cursor } = useAddress().params;
  const asked = Math.trunc(Number(cursor));
  const start = asked > 0 && asked < rows.length ? asked : 0;
  const end = Math.min(rows.length, start + ROWS_PER_PAGE);
  return (
    <>
      <Table rows={rows.slice(start, end)} {...rest} />
      <Pager
        cursor={start > 0 ? cursor : undefined}
        next={end < rows.length ? end : null}
        words={["First", "Next"]}
      >
        Rows {number(start + 1)} to {number(end)} of {number(rows.length)}
      </Pager>
    </>
  );
}

interface PagerProps {
  children?: ComponentChildren;
  cursor: string | undefined;
  next: string | number | null;
  words: readonly [first: string, next: string];
}

/** The API's cursors only go forward; the browser's back button goes back. */
export function Pager({ cursor, next, words, children }: PagerProps): VNode | null {
  if (cursor === undefined && next === null) return null;
  return (
    <nav class="pager" aria-label="Pages">
      <span class="note">{children}</span>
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
