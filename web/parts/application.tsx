/** An application's components, callers to the left of what they call, and where its instances are. */
import type { VNode } from "preact";
import { size } from "../../src/cli/display/words.ts";
import type { Job, Task, TaskPage } from "../../src/protocol/views.ts";
import { counted, sentence } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { seriesTone, toned } from "../lib/theme.ts";
import { AgentLink, Key, Loaded, State } from "./basics.tsx";
import { linkToLogs, taskName } from "./tasks.tsx";

/** No application has more. */
const MAX_INSTANCES = 1000;
const NODE = { width: 156, height: 56 };
const GAP = { x: 76, y: 22 };
const MARGIN = 4;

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

/** Each component's column is one past its furthest caller's. An edge that closes a cycle is ignored. */
function columnsOf(names: readonly string[], edges: readonly Edge[]): string[][] {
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
  const columns: string[][] = [];
  for (const name of names) columns[depthOf(name)] = [...(columns[depthOf(name)] ?? []), name];
  return columns.filter(Boolean);
}

function layOut(names: readonly string[], edges: readonly Edge[]) {
  const columns = columnsOf(names, edges);
  const rows = Math.max(...columns.map(({ length }) => length));
  const places = new Map<string, { x: number; y: number }>();
  for (const [column, members] of columns.entries()) {
    for (const [row, name] of members.entries()) {
      const y = (row + (rows - members.length) / 2) * (NODE.height + GAP.y);
      places.set(name, { x: MARGIN + column * (NODE.width + GAP.x), y: MARGIN + GAP.y + y });
    }
  }
  const width = columns.length * (NODE.width + GAP.x) - GAP.x + 2 * MARGIN;
  return { places, width, height: rows * (NODE.height + GAP.y) + GAP.y + 2 * MARGIN };
}

function Arrow({ edge, places }: { edge: Edge; places: ReturnType<typeof layOut>["places"] }) {
  const [from, to] = [places.get(edge.from), places.get(edge.to)];
  if (!from || !to) return null;
  const [x1, y1] = [from.x + NODE.width, from.y + NODE.height / 2];
  const [x2, y2] = [to.x - 2, to.y + NODE.height / 2];
  // One that passes a column bends, so that it is not taken for two.
  const lift = Math.abs(x2 - x1) > 2 * GAP.x && y1 === y2 ? NODE.height : 0;
  const curve = `C${x1 + GAP.x / 2},${y1 - lift} ${x2 - GAP.x / 2},${y2 - lift} ${x2},${y2}`;
  return (
    <g class={`edge ${edge.kind}`}>
      <path d={`M${x1},${y1} ${curve}`} marker-end="url(#arrow)" />
      <text x={(x1 + x2) / 2} y={(y1 + y2) / 2 - 0.75 * lift - 6}>
        {edge.bytes === undefined ? edge.kind === "after" && "after" : size(edge.bytes)}
      </text>
    </g>
  );
}

function Graph({ job, tasks }: { job: Job; tasks: Task[] }): VNode {
  const edges = edgesOf(job);
  const names = job.components.map(({ name }) => name);
  const { places, width, height } = layOut(names, edges);
  const verbs = { calls: "calls", seen: "was seen to call", after: "comes after" };
  const words = edges.map(({ from, to, kind }) => `${from} ${verbs[kind]} ${to}`).join(", ");
  return (
    <svg class="graph" width={width} height={height} role="img" aria-label={words || "No calls"}>
      <marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" orient="auto">
        <path d="M0,0 8,4 0,8z" />
      </marker>
      {edges.map((edge) => (
        <Arrow key={`${edge.from} ${edge.to}`} edge={edge} places={places} />
      ))}
      {job.components.map(({ name, tasks: count }, at) => {
        const running = tasks.filter((it) => it.component === name && it.state === "running");
        return (
          <foreignObject key={name} {...places.get(name)} {...NODE}>
            <div class="node">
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
  return (
    <Loaded live={live}>
      {({ tasks }) => (
        <div class="application">
          <div class="scrolls">
            <Graph job={job} tasks={tasks} />
          </div>
          {job.inferred && <p class="note">{sentence(job.inferred.evidence)}</p>}
          <Placement job={job} tasks={tasks} />
        </div>
      )}
    </Loaded>
  );
}
