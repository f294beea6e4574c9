/** Small charts as SVG text, fit for a page or a file of their own. Axes start at zero. */

const WIDTH = 760;
const HEIGHT = 280;
const PLOT = { left: 64, right: WIDTH - 20, top: 40, bottom: HEIGHT - 48 };
/** Okabe and Ito's colours, which the colour-blind can tell apart. */
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"];
const CHAR_WIDTH = 7;

interface Labels {
  readonly title: string;
  readonly xLabel: string;
  readonly yLabel: string;
  /** By default, enough for the data. */
  readonly yMax?: number;
}

interface LineChart extends Labels {
  readonly lines: readonly {
    readonly name: string;
    readonly points: readonly (readonly [x: number, y: number])[];
  }[];
}

interface BarChart extends Labels {
  readonly categories: readonly string[];
  /** Each with a value for every category. */
  readonly bars: readonly { readonly name: string; readonly values: readonly number[] }[];
}

interface Axis {
  readonly ticks: readonly number[];
  place(value: number): number;
}

export function escapeMarkup(text: string): string {
  return text.replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
}

export function lineChart(chart: LineChart): string {
  const points = chart.lines.flatMap((line) => line.points);
  const x = axis(greatest(points.map(([value]) => value)), PLOT.left, PLOT.right);
  const y = axis(chart.yMax ?? greatest(points.map(([, value]) => value)), PLOT.bottom, PLOT.top);
  const lines = chart.lines.map((line, index) => {
    const path = line.points.map(([across, up]) => `${x.place(across)},${y.place(up)}`).join(" ");
    return `<polyline points="${path}" fill="none" stroke="${colour(index)}" stroke-width="1.5" stroke-linejoin="round"/>`;
  });
  const ticks = x.ticks.map((tick) => text(tickLabel(tick), x.place(tick), PLOT.bottom + 18));
  return frame(chart, y, chart.lines, [...lines, ...ticks]);
}

export function barChart(chart: BarChart): string {
  const highest = chart.yMax ?? greatest(chart.bars.flatMap(({ values }) => values));
  const y = axis(highest, PLOT.bottom, PLOT.top);
  const groupWidth = (PLOT.right - PLOT.left) / chart.categories.length;
  const width = round((0.7 * groupWidth) / chart.bars.length);
  const bars = chart.bars.flatMap(({ name, values }, index) =>
    values.map((value, group) => {
      const left = round(PLOT.left + (group + 0.15) * groupWidth + index * width);
      const top = y.place(value);
      const tip = escapeMarkup(`${name}, ${chart.categories[group]}: ${tickLabel(value)}`);
      return `<rect x="${left}" y="${top}" width="${width}" height="${round(PLOT.bottom - top)}" fill="${colour(index)}"><title>${tip}</title></rect>`;
    }),
  );
  const names = chart.categories.map((name, group) =>
    text(name, PLOT.left + (group + 0.5) * groupWidth, PLOT.bottom + 18),
  );
  return frame(chart, y, chart.bars, [...bars, ...names]);
}

function frame(
  { title, xLabel, yLabel }: Labels,
  y: Axis,
  series: readonly { readonly name: string }[],
  marks: readonly string[],
): string {
  const grid = y.ticks.flatMap((tick) => [
    `<path d="M${PLOT.left} ${y.place(tick)}H${PLOT.right}" stroke="#d8dee4"/>`,
    text(tickLabel(tick), PLOT.left - 8, y.place(tick) + 4, "end"),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${escapeMarkup(title)}" font-family="system-ui, sans-serif" font-size="12" fill="#59636e">`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    `<g font-size="15" font-weight="600" fill="#1f2328">${text(title, PLOT.left, 20, "start")}</g>`,
    text(xLabel, (PLOT.left + PLOT.right) / 2, HEIGHT - 8),
    `<g transform="rotate(-90)">${text(yLabel, -(PLOT.top + PLOT.bottom) / 2, 14)}</g>`,
    ...grid,
    ...marks,
    ...(series.length > 1 ? legend(series) : []),
    "</svg>",
  ].join("\n");
}

function legend(series: readonly { readonly name: string }[]): string[] {
  const widthOf = (name: string): number => 26 + CHAR_WIDTH * name.length;
  let left = PLOT.right - series.reduce((sum, { name }) => sum + widthOf(name), 0);
  return series.map(({ name }, index) => {
    const swatch = `<rect x="${left}" y="10" width="10" height="10" fill="${colour(index)}"/>`;
    const label = text(name, left + 14, 19, "start");
    left += widthOf(name);
    return swatch + label;
  });
}

/** Ticks fall on multiples of 1, 2 or 5 times a power of ten, and the last is past the data. */
function axis(highest: number, fromPixel: number, toPixel: number): Axis {
  const span = highest > 0 ? highest : 1;
  const power = 10 ** Math.floor(Math.log10(span / 6));
  const step = power * ([1, 2, 5].find((times) => times * power * 6 >= span) ?? 10);
  const steps = Math.ceil(span / step);
  return {
    ticks: Array.from({ length: steps + 1 }, (_, index) => index * step),
    place: (value) => round(fromPixel + ((toPixel - fromPixel) * value) / (steps * step)),
  };
}

function text(content: string, x: number, y: number, anchor = "middle"): string {
  return `<text x="${round(x)}" y="${round(y)}" text-anchor="${anchor}">${escapeMarkup(content)}</text>`;
}

function tickLabel(value: number): string {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

function greatest(values: readonly number[]): number {
  return values.reduce((most, value) => Math.max(most, value), 0);
}

function colour(index: number): string | undefined {
  return COLOURS[index % COLOURS.length];
}

function round(pixels: number): number {
  return Math.round(pixels * 10) / 10;
}
