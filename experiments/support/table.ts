/** Tables print as Markdown, so the docs can hold them as they are. */

/** The first row is the heading. */
export type Table = readonly (readonly string[])[];

export function tableOf<Row>(
  rows: readonly Row[],
  columns: Readonly<Record<string, (row: Row) => string>>,
): Table {
  const cells = Object.values(columns);
  return [Object.keys(columns), ...rows.map((row) => cells.map((cell) => cell(row)))];
}

/** Columns of figures are set to the right. */
export function formatTable([head = [], ...rows]: Table): string {
  const columns = head.map((name, at) => {
    const cells = rows.map((row) => row[at] ?? "");
    return {
      width: Math.max(3, name.length, ...cells.map((cell) => cell.length)),
      isFigures: cells.every((cell) => /^([+-]?[\d,.]+( ?[%sT])?)?$/.test(cell)),
    };
  });
  const line = (cells: readonly string[]): string => {
    const padded = columns.map(({ width, isFigures }, at) =>
      (cells[at] ?? "")[isFigures ? "padStart" : "padEnd"](width),
    );
    return `| ${padded.join(" | ")} |`;
  };
  const rule = columns.map(({ width, isFigures }) => (isFigures ? ":" : "").padStart(width, "-"));
  return [head, rule, ...rows].map(line).join("\n");
}

export function figure(value: number, decimals = 0): string {
  return value.toLocaleString("en-US", {
    signDisplay: "negative",
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
  });
}

export function percent(part: number, decimals = 1): string {
  return `${figure(100 * part, decimals)}%`;
}

/** How far `measured` is from `expected`, like `+3.1%`. */
export function percentOff(measured: number, expected: number, decimals = 1): string {
  const size = percent(Math.abs(measured / expected - 1), decimals);
  if (Number.parseFloat(size) === 0) return size;
  return `${measured < expected ? "-" : "+"}${size}`;
}
