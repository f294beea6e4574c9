/** Attempts as bars along time, in rows. The bars of a row that overlap take lanes of their own. */
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Span } from "../../src/protocol/views.ts";
import { fillBox, fitted, useWidth } from "../lib/canvas.ts";
import { clock, counted, ranFor } from "../lib/format.ts";
import { cssValue, font } from "../lib/theme.ts";
import { State } from "./basics.tsx";
import { Picture, type Thing } from "./picture.tsx";

const AXIS_HEIGHT = 24;
const FIT_HEIGHT = 640;
const LANE = { least: 3, most: 18 };
const MIN_LABEL_HEIGHT = 11;
const MIN_TICK_GAP = 84;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600];
const COLLATOR = new Intl.Collator("en", { numeric: true });

interface SpansProps {
  spans: readonly Span[];
  fromMs: number;
  toMs: number;
  rowOf(span: Span): string;
  toneOf(span: Span): string;
  textOf(span: Span): string;
  linkOf(span: Span): string;
}

interface Bar extends Thing {
  readonly span: Span;
}

interface SpanScene extends SpansProps {
  readonly width: number;
  readonly height: number;
  readonly items: Bar[];
  readonly rows: { name: string; y: number; height: number }[];
  readonly left: number;
  xOf(time: string | number | null): number;
}

function lanesOf(spans: readonly Span[]): Span[][] {
  const lanes: Span[][] = [];
  for (const span of spans) {
    const free = lanes.find((lane) => (lane.at(-1)?.endedAt ?? "never") <= span.startedAt);
    if (free) free.push(span);
    else lanes.push([span]);
  }
  return lanes;
}

function layOut(props: SpansProps, width: number): SpanScene {
  const { spans, fromMs, toMs, rowOf } = props;
  const byRow = new Map<string, Span[]>();
  for (const span of spans) byRow.set(rowOf(span), [...(byRow.get(rowOf(span)) ?? []), span]);
  const rows = [...byRow]
    .sort(([a], [b]) => COLLATOR.compare(a, b))
    .map(([name, spans]) => ({ name, lanes: lanesOf(spans) }));
  const lanes = rows.reduce((sum, row) => sum + row.lanes.length, 0);
  const lane = Math.max(LANE.least, Math.min(LANE.most, Math.floor(FIT_HEIGHT / lanes)));
  const margin = lanes > rows.length || lane === LANE.most ? Math.min(3, lane / 2) : 0;
  const left = Math.min(width / 4, 14 + 7 * Math.max(...rows.map(({ name }) => name.length)));
  const xOf = (time: string | number | null): number => {
    const part = (new Date(time ?? toMs).getTime() - fromMs) / (toMs - fromMs);
    return left + Math.max(0, Math.min(1, part)) * (width - left - 4);
  };
  const drawn: Pick<SpanScene, "items" | "rows"> = { items: [], rows: [] };
  let top = AXIS_HEIGHT;
  for (const { name, lanes } of rows) {
    for (const [at, spans] of lanes.entries()) {
      for (const span of spans) {
        const [x, y] = [xOf(span.startedAt), top + margin + at * lane];
        const size = {
          width: Math.max(1.5, xOf(span.endedAt) - x - 1),
          height: lane - (lane > 9 ? 2 : 1),
        };
        const key = `${span.job} ${span.component} ${span.index} ${span.attempt}`;
        drawn.items.push({ key, span, x, y, ...size });
      }
    }
    const height = lanes.length * lane + 2 * margin;
    drawn.rows.push({ name, y: top, height });
    top += height;
  }
  return { ...props, ...drawn, width, height: top, left, xOf };
}

function drawFrame(context: CanvasRenderingContext2D, scene: SpanScene): void {
  const { width, height, left, fromMs, toMs, xOf } = scene;
  const leastSeconds = ((toMs - fromMs) / 1000) * (MIN_TICK_GAP / (width - left));
  const seconds =
    TICK_SECONDS.find((step) => step >= leastSeconds) ?? Math.ceil(leastSeconds / 86_400) * 86_400;
  const stepMs = seconds * 1000;
  context.font = font(11);
  for (let atMs = Math.ceil(fromMs / stepMs) * stepMs; atMs <= toMs; atMs += stepMs) {
    const x = Math.round(xOf(atMs));
    const date = new Date(atMs);
    const time = date.toTimeString().slice(0, seconds < 60 ? 8 : 5);
    context.fillStyle = cssValue("line-soft");
    context.fillRect(x, 2, 1, height);
    context.fillStyle = cssValue("muted");
    if (x < width - 56)
      context.fillText(seconds < 86_400 ? time : date.toDateString().slice(4, 10), x + 5, 9);
  }
  let labelledY = -Infinity;
  for (const { name, y, height } of scene.rows) {
    context.fillStyle = cssValue("line-soft");
    if (height > LANE.most) context.fillRect(0, y - 1, width, 1);
    if (y - labelledY < MIN_LABEL_HEIGHT + 4) continue;
    labelledY = y;
    context.fillStyle = cssValue("muted");
    context.fillText(fitted(context, name, left - 6), 0, y + Math.min(height / 2, 12));
  }
}

function drawBar(context: CanvasRenderingContext2D, bar: Bar, scene: SpanScene): void {
  const { span, x, y, width, height } = bar;
  const colour = cssValue(scene.toneOf(span));
  fillBox(context, bar, `${colour}d9`, height > 6 ? 2.5 : 0);
  for (const [from, to] of span.pauses) {
    const [start, end] = [scene.xOf(from), scene.xOf(to)];
    context.clearRect(start, y, end - start, height);
    context.fillStyle = `${colour}33`;
    context.fillRect(start, y, end - start, height);
    context.fillStyle = colour;
    context.fillRect(start, y + height / 2 - 0.5, end - start, 1);
  }
  const room = Math.min(width, scene.xOf(span.pauses[0]?.[0] ?? null) - x) - 14;
  if (height < MIN_LABEL_HEIGHT || room < 28) return;
  context.fillStyle = cssValue("on-tone");
  context.fillText(fitted(context, scene.textOf(span), room), x + 5, y + height / 2 + 0.5);
}

function drawDiamond(context: CanvasRenderingContext2D, bar: Bar, x: number): void {
  const r = Math.max(3, Math.min(5.5, bar.height / 2 + 1));
  const y = bar.y + bar.height / 2;
  const diamond = new Path2D(`M${x - r},${y} l${r},${-r} l${r},${r} l${-r},${r}z`);
  context.fillStyle = cssValue("text");
  context.strokeStyle = cssValue("surface");
  context.stroke(diamond);
  context.fill(diamond);
}

/** A diamond wherever it had to make way, and a dotted line while its task waited to run again. */
function drawPreemptions(context: CanvasRenderingContext2D, bar: Bar, scene: SpanScene): void {
  for (const [from] of bar.span.pauses) {
    if (Date.parse(from) >= scene.fromMs) drawDiamond(context, bar, scene.xOf(from));
  }
  if (bar.span.end !== "preempted") return;
  const [x, y] = [bar.x + bar.width, bar.y + bar.height / 2];
  const next = scene.items[scene.items.indexOf(bar) + 1];
  context.strokeStyle = cssValue("muted");
  if (next?.y === bar.y && next.key === bar.key.replace(/\d+$/, `${bar.span.attempt + 1}`)) {
    context.setLineDash([2, 3]);
    context.stroke(new Path2D(`M${x},${y} H${next.x}`));
    context.setLineDash([]);
  }
  drawDiamond(context, bar, x);
}

function draw(context: CanvasRenderingContext2D, scene: SpanScene): void {
  drawFrame(context, scene);
  context.font = font(10, 550);
  for (const bar of scene.items) drawBar(context, bar, scene);
  for (const bar of scene.items) drawPreemptions(context, bar, scene);
}

export function stateOf({ end, pauses }: Span): string {
  return end ?? (pauses.at(-1)?.[1] === null ? "suspended" : "running");
}

function SpanTip({ span, now }: { span: Span; now: string }): VNode {
  const { job, name, component, index, attempt, agent, pauses } = span;
  return (
    <>
      <strong>
        {job} <bdi>{name}</bdi>
      </strong>
      <State state={stateOf(span)} />
      <span>
        {component === "main" ? "task " : `${component}.`}
        {index}, attempt {attempt}, on {agent}
      </span>
      <span>
        from {clock(span.startedAt)}, for {ranFor(span, now)}
      </span>
      {pauses.length > 0 && <span>suspended {counted(pauses.length, "time")}</span>}
    </>
  );
}

export function Spans(props: SpansProps): VNode {
  const [holder, width] = useWidth();
  const { spans, fromMs, toMs } = props;
  const scene = useMemo(() => layOut(props, width), [spans, fromMs, toMs, width]);
  const preempted = spans.filter(({ end, pauses }) => end === "preempted" || pauses.length > 0);
  return (
    <div ref={holder}>
      {width > 0 && (
        <Picture
          label={`Timeline of ${counted(spans.length, "attempt")}, ${preempted.length} preempted`}
          scene={scene}
          draw={draw}
          linkOf={({ span }) => props.linkOf(span)}
          describe={({ span }) => <SpanTip span={span} now={new Date(toMs).toISOString()} />}
        />
      )}
    </div>
  );
}
