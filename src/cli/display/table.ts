import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";
import { notice, paint, printable, type Style, toJson, write } from "./streams.ts";
import { plural } from "./words.ts";

export interface Column<Row> {
  readonly title: string;
  cell(row: Row): string | number | null;
  style?(row: Row): Style | undefined;
  /** Free text, which is cut short when the terminal is too narrow. */
  readonly shrinks?: true;
  /** Left out when no row has anything in it. */
  readonly optional?: true;
}

type Rows<Row> = Iterable<Row> | AsyncIterable<Row>;

/** Long lists are printed as they arrive, and the first batch decides the columns. */
const BATCH_ROWS = 1000;
const NEWEST_ROWS = 100;
const GAP = "  ";
const MIN_SHRUNK_WIDTH = 8;
/** So that one long value does not push the other rows' columns out of sight. */
const MAX_PADDED_WIDTH = 60;

function screenWidth(): number {
  return (process.stdout.isTTY && process.stdout.columns) || Infinity;
}

function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

function cut(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  let kept = "";
  for (const { segment } of new Intl.Segmenter().segment(text)) {
    if (widthOf(kept + segment) >= width) break;
    kept += segment;
  }
  return `${kept}…`;
}

function textOf<Row>(column: Column<Row>, row: Row): string {
  return printable(String(column.cell(row) ?? "")) || "-";
}

interface Placed<Row> extends Column<Row> {
  width: number;
}

function filledColumns<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): Column<Row>[] {
  return columns.filter(
    (column) => !column.optional || rows.some((row) => textOf(column, row) !== "-"),
  );
}

/** Narrows free text, widest first, and then drops columns from the right. */
function layOut<Row>(
  columns: readonly Column<Row>[],
  rows: readonly Row[],
  room: number,
): Placed<Row>[] {
  const placed = columns.map((column) => {
    const widest = Math.max(...rows.map((row) => widthOf(textOf(column, row))));
    const cap = room === Infinity ? MAX_PADDED_WIDTH : room;
    return { ...column, width: Math.min(Math.max(widest, column.title.length), cap) };
  });
  const total = () => placed.reduce((sum, { width }) => sum + width + GAP.length, -GAP.length);
  while (total() > room) {
    const [widest] = placed
      .filter(
        ({ shrinks, width, title }) => shrinks && width > Math.max(MIN_SHRUNK_WIDTH, title.length),
      )
      .sort((a, b) => b.width - a.width);
    if (!widest) return layOut(columns.slice(0, -1), rows, room);
    widest.width--;
  }
  return placed;
}

/** Without a row, the titles. Text is only ever cut for a terminal. */
function formatRow<Row>(columns: readonly Placed<Row>[], room: number, row?: Row): string {
  const cells = columns.map((column, at) => {
    const whole = row === undefined ? column.title : textOf(column, row);
    const isCut = room < Infinity && (column.shrinks || columns.length === 1);
    const text = isCut ? cut(whole, column.width) : whole;
    const padding = at === columns.length - 1 ? 0 : Math.max(0, column.width - widthOf(text));
    const style = row === undefined ? "bold" : column.style?.(row);
    return paint(process.stdout, style, text) + " ".repeat(padding);
  });
  return `${cells.join(GAP)}\n`;
}

async function* inBatches<Row>(rows: Rows<Row>): AsyncGenerator<Row[]> {
  let batch: Row[] = [];
  for await (const row of rows) {
    if (batch.push(row) < BATCH_ROWS) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}

async function printJsonArray(rows: Rows<unknown>): Promise<void> {
  let opening = "[\n";
  for await (const batch of inBatches(rows)) {
    const items = toJson(batch).slice("[\n".length, -"\n]".length);
    if (!(await write(process.stdout, opening + items))) return;
    opening = ",\n";
  }
  await write(process.stdout, opening === "[\n" ? "[]\n" : "\n]\n");
}

/** Prints a table or a JSON array. `none` is said in place of an empty table. */
export async function printList<Row>(
  rows: Rows<Row>,
  columns: readonly Column<Row>[],
  { json, none }: { json?: boolean | undefined; none: string },
): Promise<void> {
  if (json) return printJsonArray(rows);
  const room = screenWidth();
  let placed: Placed<Row>[] | undefined;
  let wanted = columns;
  for await (const batch of inBatches(rows)) {
    const isFirst = placed === undefined;
    // Later batches may fill a column that is empty in this one.
    if (isFirst && batch.length < BATCH_ROWS) wanted = filledColumns(columns, batch);
    const layout = placed ?? layOut(wanted, batch, room);
    placed = layout;
    const lines = batch.map((row) => formatRow(layout, room, row));
    if (isFirst) lines.unshift(formatRow(layout, room));
    if (!(await write(process.stdout, lines.join("")))) return;
  }
  if (!placed) return notice(none);
  const hidden = wanted.length - placed.length;
  if (hidden > 0) notice(`${plural(hidden, "more column")} in --json`);
}

/** As `printList`, for a history: only its newest rows, unless `all` are wanted. */
export async function printNewest<Row>(
  list: (limit?: number) => AsyncIterable<Row>,
  columns: readonly Column<Row>[],
  options: { json: boolean | undefined; all: boolean | undefined; none: string; older: string },
): Promise<void> {
  if (options.all) return printList(list(), columns, options);
  const rows: Row[] = [];
  for await (const row of list(NEWEST_ROWS + 1)) rows.push(row);
  await printList(rows.slice(0, NEWEST_ROWS), columns, options);
  if (rows.length > NEWEST_ROWS && !options.json) notice(`${options.older}, which --all lists`);
}

/** Breaks only at spaces, so that a link or a path stays whole. */
function wrap(text: string, width: number): string[] {
  if (widthOf(text) <= width) return [text];
  // Trimmed here, so that the first line keeps its indent.
  return wrapAnsi(text, width, { trim: false })
    .split(/ *\n */)
    .filter(Boolean);
}

/** Prints one thing's facts, a line for each that it has. */
export async function printFacts(
  facts: readonly (readonly [label: string, value: string | null, style?: Style | undefined])[],
): Promise<void> {
  const width = Math.max(...facts.map(([label]) => widthOf(label)));
  const lines = facts.flatMap(([label, value, style]) => {
    if (value === null) return [];
    const name = paint(process.stdout, "bold", label) + " ".repeat(width - widthOf(label));
    return wrap(printable(value), screenWidth() - width - GAP.length).map(
      (line, at) => `${at ? " ".repeat(width) : name}${GAP}${paint(process.stdout, style, line)}\n`,
    );
  });
  await write(process.stdout, lines.join(""));
}
