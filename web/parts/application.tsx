/** An application's components, callers before what they call, and where its instances are. */
import type { VNode } from "preact";
import { size } from "../../src/cli/display/words.ts";
import type { Job, Task, TaskPage } from "../../src/protocol/views.ts";
import { useWidth } from "../lib/canvas.ts";
import { counted, sentence } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { seriesTone, toned } from "../lib/theme.ts";
import { AgentLink, Key, Loaded, State } from "./basics.tsx";
import { linkToLogs, taskName } from "./tasks.tsx";

/** No application has more. */
const MAX_INSTANCES = 1000;
const NODE = { width: 148, height: 56 };
const GAP = { along: 72, beside: 18 };
const MARGIN = { x: 2, y: 26 };

interface Edge {
  readonly from: string;
  readonly to: string;
  /** `seen`: in the traffic, though not declared. */
  readonly kind: "calls" | "after" | "seen";
  readonly bytes?: number | undefined;
}

function edgesOf({ components, inferred }: Job): Edge[] {
  const edges = new Map<string, Edge>();
  const add = (edge: Edge): void => void edges.set(`${edge.from} ${edge.to}`, edge);
  for (const { name: from, calls = [], after = [] } of components) {
    for (const to of after) add({ from, to, kind: "after" });
    for (const to of calls) add({ from, to, kind: "calls" });
  }
  for (const { from, to, bytes } of inferred?.calls ?? []) {
    add({ from, to, bytes, kind: edges.get(`${from} ${to}`)?.kind ?? "seen" });
  }
  return [...edges.values()].filter(({ from, to }) => from !== to);
}

/** Each component's tier is one past its furthest caller's. An edge that closes a cycle is ignored. */
function tiersOf(names: readonly string[], edges: readonly Edge[]): string[][] {
  const depths = new Map<string, number>();
  const depthOf = (name: string): number => {
    const known = depths.get(name);
    if (known !== undefined) return known;
    depths.set(name, -1);
    const callers = edges.filter(({ to }) => to === name).map(({ from }) => depthOf(from));
    const depth = 1 + Math.max(-1, ...callers);
    depths.set(name, depth);
    return depth;
  };
  const tiers: string[][] = [];
  for (const name of names) tiers[depthOf(name)] = [...(tiers[depthOf(name)] ?? []), name];
  return tiers.filter(Boolean);
}

/** From left to right, or downwards where only that makes it narrower than the room. */
function layOut(names: readonly string[], edges: readonly Edge[], room: number) {
  const tiers = tiersOf(names, edges);
  const most = Math.max(...tiers.map(({ length }) => length));
  const sizeOf = (count: number, side: number, gap: number): number => count * (side + gap) - gap;
  const across = sizeOf(tiers.length, NODE.width, GAP.along) + 2 * MARGIN.x;
  const down = sizeOf(most, NODE.width, GAP.beside) + 2 * MARGIN.x;
  const isDown = across > room && down < across;
  const [along, beside] = isDown ? [NODE.height, NODE.width] : [NODE.width, NODE.height];
  const places = new Map<string, { x: number; y: number }>();
  for (const [tier, members] of tiers.entries()) {
    for (const [at, name] of members.entries()) {
      const depth = tier * (along + GAP.along);
      const offset = (at + (most - members.length) / 2) * (beside + GAP.beside);
      const [x, y] = isDown ? [offset, depth] : [depth, offset];
      places.set(name, { x: MARGIN.x + x, y: MARGIN.y + y });
    }
  }
  const height = Math.max(...[...places.values()].map(({ y }) => y)) + NODE.height + MARGIN.y;
  return { places, isDown, width: isDown ? down : across, height };
}

function Arrow({ edge, layout }: { edge: Edge; layout: ReturnType<typeof layOut> }): VNode | null {
  const { places, isDown } = layout;
  const [from, to] = [places.get(edge.from), places.get(edge.to)];
  if (!from || !to) return null;
  // `a` runs along the graph, and `b` across it.
  const [a, b] = isDown ? (["y", "x"] as const) : (["x", "y"] as const);
  const node = { x: NODE.width, y: NODE.height };
  const point = (along: number, across: number) => (isDown ? [across, along] : [along, across]);
  const [a1, b1] = [from[a] + node[a], from[b] + node[b] / 2];
  const [a2, b2] = [to[a] - 2, to[b] + node[b] / 2];
  // One that passes a tier bends, so that it is not taken for two.
  const lift = Math.abs(a2 - a1) > 1.5 * GAP.along && b1 === b2 ? node[b] : 0;
  const bends = `${point(a1 + GAP.along / 2, b1 - lift)} ${point(a2 - GAP.along / 2, b2 - lift)}`;
  const [x, y] = point((a1 + a2) / 2, (b1 + b2) / 2 - 0.75 * lift);
  return (
    <g class={`edge ${edge.kind}`}>
      <path d={`M${point(a1, b1)} C${bends} ${point(a2, b2)}`} marker-end="url(#arrow)" />
      <text x={x} y={y} dy={-6}>
        {edge.bytes === undefined ? edge.kind === "after" && "after" : size(edge.bytes)}
      </text>
    </g>
  );
}

function Graph({ job, tasks, room }: { job: Job; tasks: Task[]; room: number }): VNode {
  const edges = edgesOf(job);
  const names = job.components.map(({ name }) => name);
  const layout = layOut(names, edges, room);
  const { places, width, height } = layout;
  const verbs = { calls: "calls", seen: "was seen to call", after: "comes after" };
  const words = edges.map(({ from, to, kind }) => `${from} ${verbs[kind]} ${to}`).join(", ");
  return (
    <svg class="graph" width={width} height={height} role="img" aria-label={words || "No calls"}>
      <marker
        id="arrow"
        viewBox="0 0 8 8"
        refX="7"
        refY="4"
        markerWidth="5"
        markerHeight="5"
        orient="auto"
      >
        <path d="M0,0 8,4 0,8z" />
      </marker>
      {edges.map((edge) => (
        <Arrow key={`${edge.from} ${edge.to}`} edge={edge} layout={layout} />
      ))}
      {job.components.map(({ name, tasks: count }, at) => {
        const running = tasks.filter((it) => it.component === name && it.state === "running");
        return (
          <foreignObject key={name} {...places.get(name)} {...NODE}>
            <div class="node" title={name}>
              <Key tone={seriesTone(at)}>{name}</Key>
              <span class="note">
                {running.length} of {count} running
              </span>
            </div>
          </foreignObject>
        );
      })}
    </svg>
  );
}

function Placement({ job, tasks }: { job: Job; tasks: Task[] }): VNode {
  const agents = [...new Set(tasks.map(({ agent }) => agent))].sort();
  const toneOf = ({ component }: Task): string =>
    seriesTone(job.components.findIndex(({ name }) => name === component));
  return (
    <div>
      <h3>
        Placement <span class="note">on {counted(agents.filter(Boolean).length, "agent")}</span>
      </h3>
      <ul class="placement" aria-label="Placement">
        {agents.map((agent) => (
          <li key={agent}>
            {agent === null ? <span class="note">Not placed</span> : <AgentLink agent={agent} />}
            {tasks
              .filter((task) => task.agent === agent)
              .map((task) => (
                <span class="instance" key={taskName(job, task)}>
                  <a class="key" style={toned(toneOf(task))} href={linkToLogs(job, task)}>
                    {taskName(job, task)}
                  </a>
                  {task.state !== "running" && <State state={task.state} />}
                  {Object.entries(task.addresses).map(([port, address]) => (
                    <span key={port} class="note">
                      {port} {address}
                    </span>
                  ))}
                </span>
              ))}
          </li>
        ))}
      </ul>
    </div>
  );
}

export function Application({ job }: { job: Job }): VNode {
  const live = useLive<TaskPage>(`jobs/${job.id}/tasks?limit=${MAX_INSTANCES}`, 2000);
  const [holder, room] = useWidth();
  return (
    <div class="padded">
      <div ref={holder}>
        <Loaded live={live}>
          {({ tasks, cursor }) => (
            <div class="application">
              <div class="scrolls">
                <Graph job={job} tasks={tasks} room={room} />
              </div>
              {job.inferred && <p class="note">{sentence(job.inferred.evidence)}</p>}
              <Placement job={job} tasks={tasks} />
              {cursor !== null && (
                <p class="note">
                  Only {counted(tasks.length, "instance")} are counted here. Tasks has all.
                </p>
              )}
            </div>
          )}
        </Loaded>
      </div>
    </div>
  );
}
