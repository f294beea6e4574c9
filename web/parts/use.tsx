import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { RANGES, type UseHistory } from "../../src/gateway/dashboard/wire.ts";
import { useAddress, withQuery } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import { clock, number, quantity, resourcesOf, resourceTitle } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { roleTone } from "../lib/theme.ts";
import { Choice, Key, Loaded, Panel } from "./basics.tsx";
import { Plot } from "./plot.tsx";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });

export function UsePanel(): VNode {
  const { params } = useAddress();
  const resources = resourcesOf(useCluster().total);
  const resource = resources.find((name) => name === params.of) ?? "cpus";
  const range = RANGES.find((known) => known === params.range) ?? "1h";
  const live = useLive<UseHistory>(withQuery("dashboard/use", { resource, range }));
  const tools = (
    <>
      <Choice
        label="Resource"
        param="of"
        value={resource}
        options={resources.map((name) => [name, resourceTitle(name)])}
      />
      <Choice label="Period" param="range" value={range} options={RANGES.map((r) => [r, r])} />
    </>
  );
  return (
    <Panel title="Use" note="by role" tools={tools}>
      <Loaded live={live}>{(history) => <UsePlots history={history} resource={resource} />}</Loaded>
    </Panel>
  );
}

function UsePlots({ history, resource }: { history: UseHistory; resource: string }): VNode {
  const { times, total, waiting, roles } = history;
  const [pointed, setPointed] = useState<number | null>(null);
  const at = Math.min(pointed ?? Infinity, times.length - 1);
  const format = (value: number): string => quantity(resource, value);
  // A role that used little at that moment is counted among them.
  const hasOthers = roles.some(({ name, used }) => name === null && used[at]);
  const layers = roles.map(({ name, used }) => ({
    name: name ?? "other roles",
    tone: name === null ? "faint" : roleTone(name),
    values: used,
  }));
  return (
    <div class="padded">
      <Plot
        label={`${resourceTitle(resource)} in use over time, by role`}
        height={170}
        times={times}
        layers={layers}
        ceiling={total}
        steps={resource === "mem" ? "binary" : "whole"}
        format={format}
        onPoint={setPointed}
      />
      <Plot
        label="Tasks waiting over time"
        height={72}
        times={times}
        layers={[{ tone: "queue", values: waiting }]}
        hasTimeAxis
        format={COMPACT.format}
        onPoint={setPointed}
      />
      <p class="legend">
        {layers.map(({ name, tone, values }) => (
          <Key key={name} tone={tone}>
            {name} <b>{values[at] || !hasOthers ? format(values[at] ?? 0) : "–"}</b>
          </Key>
        ))}
        <span class="key dashed-key">
          total <b>{format(total[at] ?? 0)}</b>
        </span>
        <Key tone="queue">
          tasks waiting <b>{number(Math.round(waiting[at] ?? 0))}</b>
        </Key>
        {pointed !== null && <span class="at">{clock((times[at] ?? 0) * 1000)}</span>}
      </p>
      {total.includes(null) && <p class="legend">A gap is a time when no master answered.</p>}
      {!history.isWhole && (
        <p class="legend">What earlier masters recorded cannot be read at the moment.</p>
      )}
    </div>
  );
}
