/** The formats of squeue and sinfo: `-o "%.18i %9P"`, and `-O jobid:.18,partition`. */
import { printable } from "../../cli/display/streams.ts";

const USUAL_WIDTH = 20;
const MAX_WIDTH = 10_000;

export interface Field<Row> {
  /** Its letter for `-o`, if it has one, and then its names for `-O`. */
  readonly names: readonly string[];
  readonly heading: string;
  text(row: Row): string | number;
  /** Where the text would sort wrongly. */
  readonly order?: ((row: Row) => number) | undefined;
}

/** `names` has spaces between. */
export function field<Row>(
  names: string,
  heading: string,
  text: Field<Row>["text"] | string,
  order?: Field<Row>["order"],
): Field<Row> {
  return {
    names: names.split(" "),
    heading,
    text: typeof text === "string" ? () => text : text,
    order,
  };
}

export interface Column<Row> {
  readonly field: Field<Row>;
  /** Zero is whatever the text needs. */
  readonly width: number;
  readonly isRight: boolean;
  readonly suffix: string;
}

export interface Format<Row> {
  readonly prefix: string;
  readonly columns: readonly Column<Row>[];
  /** The letters or names that are no field's. */
  readonly unknown: readonly string[];
}

function findField<Row>(fields: readonly Field<Row>[], name: string): Field<Row> | undefined {
  const wanted = name.length === 1 ? name : name.toLowerCase();
  return fields.find(({ names }) => names.includes(wanted));
}

function columnOf<Row>(found: Field<Row>, dot: string, width: string, suffix: string): Column<Row> {
  return { field: found, width: Math.min(Number(width), MAX_WIDTH), isRight: dot === ".", suffix };
}

/** `all` is what `%all` stands for. What is no field stays as it was typed. */
export function readFormat<Row>(
  text: string,
  fields: readonly Field<Row>[],
  all: string,
): Format<Row> {
  const [prefix = "", ...parts] = (text.toLowerCase() === "%all" ? all : text).split("%");
  const unknown: string[] = [];
  const columns = parts.filter(Boolean).map((part) => {
    const [, dot = "", width = "", letter = "", suffix = ""] =
      /^(\.?)(\d*)(.?)(.*)$/s.exec(part) ?? [];
    const found = findField(fields, letter);
    if (found) return columnOf(found, dot, width, suffix);
    unknown.push(letter);
    return columnOf(field<Row>("", "", ""), "", "", `%${part}`);
  });
  return { prefix, columns, unknown };
}

export function readLongFormat<Row>(
  text: string,
  fields: readonly Field<Row>[],
  all: string,
): Format<Row> {
  if (text.toLowerCase() === "all") return readFormat(all, fields, all);
  const unknown: string[] = [];
  const columns = text
    .split(",")
    .filter(Boolean)
    .flatMap((part) => {
      const [, name = "", dot = "", width = `${USUAL_WIDTH}`, suffix = ""] =
        /^([^:]*)(?::(\.?)(\d*)(.*))?$/s.exec(part) ?? [];
      const found = name.length > 1 ? findField(fields, name) : undefined;
      if (!found) unknown.push(name);
      return found ? [columnOf(found, dot, width, suffix)] : [];
    });
  return { prefix: "", columns, unknown };
}

/** Without a row, the line of headings. */
export function formatLine<Row>({ prefix, columns }: Format<Row>, row?: Row): string {
  const cells = columns.map(({ field: { heading, text }, width, isRight, suffix }) => {
    const whole = row === undefined ? heading : printable(`${text(row)}`);
    const cut = width === 0 ? whole : whole.slice(0, width).replace(/\p{Cs}$/u, "");
    return (isRight ? cut.padStart(width) : cut.padEnd(width)) + suffix;
  });
  return prefix + cells.join("");
}

/** By a list like `P,-t`. Rows that tie keep their order. */
export function sortRows<Row>(
  rows: readonly Row[],
  list: string,
  fields: readonly Field<Row>[],
): Row[] {
  const keys = (list.match(/[+-]?(cluster|[^,+-])/g) ?? []).flatMap((key) => {
    const found = findField(fields, key.replace(/^[+-]/, ""));
    return found ? [{ sign: key.startsWith("-") ? -1 : 1, of: found.order ?? found.text }] : [];
  });
  const keyed = rows.map((row) => ({ row, values: keys.map(({ of }) => of(row)) }));
  keyed.sort((a, b) => {
    const at = a.values.findIndex((value, i) => value !== b.values[i]);
    return at < 0
      ? 0
      : (keys[at]?.sign ?? 1) * ((a.values[at] ?? 0) < (b.values[at] ?? 0) ? -1 : 1);
  });
  return keyed.map(({ row }) => row);
}
