/** A metric with its samples, in the form that prom-client's aggregator takes. */
export type Labels = Record<string, string | number>;
export type Sample = { labels: Labels; value: number; metricName?: string };
type Samples = number | Sample[];

export interface Metric {
  name: string;
  help: string;
  type: "gauge" | "counter" | "histogram";
  values: Sample[];
  aggregator: "first";
}

export function metric(type: Metric["type"], name: string, help: string, samples: Samples): Metric {
  const values = typeof samples === "number" ? [{ labels: {}, value: samples }] : samples;
  return { type, name: `allot_${name}`, help, values, aggregator: "first" };
}

export const gauge = metric.bind(null, "gauge");
export const counter = metric.bind(null, "counter");

export function by(label: string, counts: Readonly<Record<string, number>>): Sample[] {
  return Object.entries(counts).map(([key, value]) => ({ labels: { [label]: key }, value }));
}
