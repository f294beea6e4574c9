/** The tables of sacct and sacctmgr: `--format=jobid,state%-20`, in columns or with `|` between. */
import { printable } from "../../cli/display/streams.ts";

const USUAL_WIDTH = 10;
const MAX_WIDTH = 10_000;

export interface ReportColumn {
  readonly name: string;
  /** Negative for one that is flush left. */
  readonly width: number;
}

/** From spellings like `Account State%-20`, with white space or commas between. */
export function columnsOf(spellings: string): ReportColumn[] {
  return spellings
    .trim()
    .split(/[\s,]+/)
    .map((spelling) => {
      const [name = "", width = USUAL_WIDTH] = spelling.split("%");
      return { name, width: Number(width) };
    });
}

/** The first of `known` whose name starts as typed, with the width that was typed, if any. */
export function findColumn(
  known: readonly ReportColumn[],
  typed: string,
): ReportColumn | undefined {
  const [start = "", width = ""] = typed.trim().toLowerCase().split("%");
  const found =
    known.find(({ name }) => name.toLowerCase() === start) ??
    known.find(({ name }) => name.toLowerCase().startsWith(start));
  const wanted = Math.max(-MAX_WIDTH, Math.min(Number.parseInt(width, 10), MAX_WIDTH));
  return found && { ...found, width: wanted || found.width };
}

/** Numbers and times are never cut, as text is. */
export type Cell = string | number | { readonly whole: string };

export class Report {
  readonly #columns: readonly ReportColumn[];
  readonly #hasHeading: boolean;
  /** Set if it is for a program to read. */
  readonly #delimiter: string | undefined;
  readonly #end: string;

  /** `options` are those of the command line. */
  constructor(columns: readonly ReportColumn[], options: ReadonlyMap<string, string>) {
    const style = [...options.keys()].findLast((name) => name.startsWith("parsable"));
    this.#columns = columns;
    this.#hasHeading = !options.has("noheader");
    this.#delimiter = style && (options.get("delimiter") ?? "|");
    this.#end = style === "parsable2" ? "" : (this.#delimiter ?? " ");
  }

  heading(): string[] {
    if (!this.#hasHeading) return [];
    if (this.#delimiter !== undefined) return [this.line(({ name }) => name)];
    return [
      this.line(({ name, width }) => name.slice(0, Math.abs(width))),
      this.line(({ width }) => "-".repeat(Math.abs(width))),
    ];
  }

  line(cellOf: (column: ReportColumn) => Cell): string {
    const cells = this.#columns.map((column) => {
      const cell = cellOf(column);
      const text = typeof cell === "object" ? cell.whole : printable(`${cell}`);
      if (this.#delimiter !== undefined) return text;
      const width = Math.abs(column.width);
      const isCut = typeof cell === "string" && text.length > width;
      const shown = isCut ? `${text.slice(0, width - 1).replace(/\p{Cs}$/u, "")}+` : text;
      return column.width < 0 ? shown.padEnd(width) : shown.padStart(width);
    });
    return cells.join(this.#delimiter ?? " ") + this.#end;
  }
}
