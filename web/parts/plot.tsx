import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { useWidth } from "../lib/canvas.ts";
import { useStore } from "../lib/store.ts";
import { cssValue, font, isDark } from "../lib/theme.ts";

const AXIS_WIDTH = 58;
/** A time that is nearer to the right edge would be cut. */
const HALF_LABEL_WIDTH = 28;
const POWERS_OF_TWO = Array.from({ length: 44 }, (_, power) => 2 ** power);
const ROUND_NUMBERS = Array.from({ length: 12 }, (_, power) =>
  [1, 2, 5].map((digit) => digit * 10 ** power),
).flat();
const STEPS = {
  whole: ROUND_NUMBERS,
  binary: POWERS_OF_TWO,
  fractions: [0.01, 0.02, 0.05, 0.1, 0.25, 0.5, ...ROUND_NUMBERS],
};

interface Layer {
  readonly tone: string;
  readonly values: readonly (number | null)[];
}

interface PlotProps {
  label: string;
  height: number;
  /** In seconds. */
  times: number[];
  /** Stacked, the first at the bottom. */
  layers: readonly Layer[];
  /** Drawn as a dashed line. */
  ceiling?: (number | null)[];
  /** What the axis steps by. */
  steps?: keyof typeof STEPS;
  hasTimeAxis?: boolean;
  format(value: number): string;
  onPoint(index: number | null): void;
}

function stack(layers: readonly Layer[]): (number | null)[][] {
  let below: (number | null)[] = [];
  return layers.map(({ values }) => {
    const base = below;
    below = values.map((value, at) => (value === null ? null : value + (base[at] ?? 0)));
    return below;
  });
}

function axesOf({ format, steps = "whole", hasTimeAxis }: PlotProps): uPlot.Axis[] {
  const common = { stroke: cssValue("muted"), font: font(11), ticks: { show: false } };
  const times: uPlot.Axis.Values = (plot, seconds, _, __, step) =>
    seconds.map((time) =>
      AXIS_WIDTH + plot.valToPos(time, "x") + HALF_LABEL_WIDTH > plot.width
        ? null
        : new Date(time * 1000).toTimeString().slice(0, step < 60 ? 8 : 5),
    );
  return [
    {
      ...common,
      show: hasTimeAxis === true,
      grid: { show: false },
      size: 24,
      space: 84,
      values: times,
    },
    {
      ...common,
      grid: { stroke: cssValue("line-soft"), width: 1 },
      size: AXIS_WIDTH,
      space: hasTimeAxis ? 16 : 24,
      incrs: STEPS[steps],
      values: (_, values) => values.map(format),
    },
  ];
}

function optionsOf(props: PlotProps, width: number): uPlot.Options {
  const { height, layers, onPoint } = props;
  const least = props.steps === "fractions" ? 0.05 : 1;
  const line = { points: { show: false }, paths: uPlot.paths.stepped?.({ align: 1 }) };
  return {
    width,
    height,
    padding: [8, 4, props.hasTimeAxis ? 0 : 8, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false }, sync: { key: "use" } },
    scales: { y: { range: (_, __, most) => [0, Math.max(least, most ?? 0)] } },
    axes: axesOf(props),
    series: [
      {},
      ...layers.map(({ tone }) => ({ ...line, width: 0, fill: `${cssValue(tone)}d9` })),
      { ...line, stroke: cssValue("muted"), width: 1, dash: [4, 4] },
    ],
    bands: layers.slice(1).map((_, below) => ({ series: [below + 2, below + 1] })),
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
  };
}

export function Plot(props: PlotProps): VNode {
  const { label, height, times, layers, ceiling, steps } = props;
  const [holder, width] = useWidth();
  const plot = useRef<uPlot | null>(null);
  const shape = `${label} ${steps} ${layers.map(({ tone }) => tone)} ${useStore(isDark)}`;
  useLayoutEffect(() => {
    if (!holder.current || width === 0) return;
    const made = new uPlot(optionsOf(props, width), undefined, holder.current);
    plot.current = made;
    return () => {
      plot.current = null;
      made.destroy();
    };
  }, [shape, width]);
  useLayoutEffect(() => {
    plot.current?.setData([times, ...stack(layers), ceiling ?? times.map(() => null)]);
  }, [shape, width, times]);
  return <div ref={holder} role="img" aria-label={label} style={{ height: `${height}px` }} />;
}
