import { notice, paint, printable, type Style, toJson, write } from "./streams.ts";
import { cut, type Ruler, rulerFor, wrap } from "./widths.ts";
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

/** A column, with the texts of one batch of rows. */
interface Filled<Row> {
  readonly column: Column<Row>;
  readonly texts: readonly string[];
}

interface Placed<Row> {
  readonly column: Column<Row>;
  width: number;
}

function fill<Row>(column: Column<Row>, rows: readonly Row[]): Filled<Row> {
  return { column, texts: rows.map((row) => printable(String(column.cell(row) ?? "")) || "-") };
}

const isFilled = (text: string): boolean => text !== "-";

/** Narrows free text, widest first, and then drops columns from the right. */
function layOut<Row>(filled: readonly Filled<Row>[], room: number, widthOf: Ruler): Placed<Row>[] {
  const placed = filled.map(({ column, texts }) => {
    const widest = Math.max(column.title.length, ...texts.map((text) => widthOf(text)));
    return { column, width: Math.min(widest, room === Infinity ? MAX_PADDED_WIDTH : room) };
  });
  const total = () => placed.reduce((sum, { width }) => sum + width + GAP.length, -GAP.length);
  const canShrink = ({ column, width }: Placed<Row>) =>
    column.shrinks && width > Math.max(MIN_SHRUNK_WIDTH, column.title.length);
  while (total() > room) {
    const [widest] = placed.filter(canShrink).sort((a, b) => b.width - a.width);
    if (!widest) return layOut(filled.slice(0, -1), room, widthOf);
    widest.width--;
  }
  return placed;
}

/** Text is only ever cut for a terminal. */
function formatRow<Row>(
  placed: readonly Placed<Row>[],
  widthOf: Ruler,
  cellOf: (column: Column<Row>, at: number) => [text: string, style: Style | undefined],
): string {
  const isTight = screenWidth() < Infinity;
  const cells = placed.map(({ column, width }, at) => {
    const [whole, style] = cellOf(column, at);
    const isCut = isTight && (column.shrinks || placed.length === 1);
    const text = isCut ? cut(whole, width, widthOf) : whole;
    const padding = at === placed.length - 1 ? 0 : Math.max(0, width - widthOf(text));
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
  let placed: Placed<Row>[] | undefined;
  let wanted = columns;
  for await (const batch of inBatches(rows)) {
    const isFirst = placed === undefined;
    let filled = wanted.map((column) => fill(column, batch));
    // Later batches may fill a column that is empty in this one.
    if (isFirst && batch.length < BATCH_ROWS) {
      filled = filled.filter(({ column, texts }) => !column.optional || texts.some(isFilled));
      wanted = filled.map(({ column }) => column);
    }
    const widthOf = await rulerFor(filled.flatMap(({ texts }) => texts));
    const layout = placed ?? layOut(filled, screenWidth(), widthOf);
    placed = layout;
    const lines = batch.map((row, line) =>
      formatRow(layout, widthOf, ({ style }, at) => [filled[at]?.texts[line] ?? "", style?.(row)]),
    );
    if (isFirst) lines.unshift(formatRow(layout, widthOf, ({ title }) => [title, "bold"]));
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

/** Prints one thing's facts, a line for each that it has. */
export async function printFacts(
  facts: readonly (readonly [label: string, value: string | null, style?: Style | undefined])[],
): Promise<void> {
  const labels = facts.map(([label]) => label);
  const widthOf = await rulerFor(labels);
  const width = Math.max(...labels.map((label) => widthOf(label)));
  const lines: string[] = [];
  for (const [label, value, style] of facts) {
    if (value === null) continue;
    const name = paint(process.stdout, "bold", label) + " ".repeat(width - widthOf(label));
    const parts = await wrap(printable(value), screenWidth() - width - GAP.length);
    for (const [at, part] of parts.entries()) {
      lines.push(`${at ? " ".repeat(width) : name}${GAP}${paint(process.stdout, style, part)}\n`);
    }
  }
  await write(process.stdout, lines.join(""));
}
