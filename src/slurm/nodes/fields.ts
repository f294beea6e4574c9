/** The fields of sinfo. A line stands for the nodes that agree in all of them but sizes and counts. */
import { compressHosts } from "../../job-file/sbatch/hostlist.ts";
import { SLURM_VERSION } from "../invocation.ts";
import { type Field, field } from "../text/format.ts";
import { shortClock } from "../text/values.ts";
import {
  featuresOf,
  gresOf,
  loadOf,
  type Node,
  type Partition,
  reasonOf,
  stateOf,
  wholeStateOf,
} from "./nodes.ts";

export interface NodeGroup {
  readonly partition: Partition;
  readonly nodes: Node[];
}

type GroupField = Field<NodeGroup>;

const SHORT_STATES: Readonly<Record<string, string>> = {
  allocated: "alloc",
  mixed: "mix",
  drained: "drain",
  draining: "drng",
};
const STATE_ORDER = ["down", "idle", "allocated", "mixed"];

function stateOrder({ nodes: [node] }: NodeGroup): number {
  if (node === undefined) return -1;
  return STATE_ORDER.indexOf(node.base) + (node.isDrained ? 10 : 0) + (node.isResponding ? 0 : 20);
}

const ofNode =
  (text: (node: Node) => string | number) =>
  ({ nodes: [node] }: NodeGroup) =>
    node === undefined ? "n/a" : text(node);

/** The least, with a `+` if some have more. */
function least(names: string, heading: string, of: (node: Node) => number): GroupField {
  const order = ({ nodes }: NodeGroup): number =>
    nodes.reduce((low, node) => Math.min(low, of(node)), nodes[0] ? Infinity : 0);
  const text = (group: NodeGroup): string => {
    const low = order(group);
    return `${low}${group.nodes.some((node) => of(node) > low) ? "+" : ""}`;
  };
  return field(names, heading, text, order);
}

function range(of: (node: Node) => number | undefined, digits: number): GroupField["text"] {
  return ({ nodes }) => {
    const values = nodes.flatMap((node) => of(node) ?? []).sort((a, b) => a - b);
    const ends = [values[0], values.at(-1)].map((value) => value?.toFixed(digits) ?? "N/A");
    return [...new Set(ends)].join("-");
  };
}

const sum = (nodes: readonly Node[], of: (node: Node) => number): number =>
  nodes.reduce((total, node) => total + of(node), 0);
const isOut = ({ base, isDrained }: Node): boolean => isDrained || base === "down";

/** Allocated, idle, other, and all. */
function tally(
  { nodes }: NodeGroup,
  size: (node: Node) => number,
  used: (node: Node) => number,
): number[] {
  const [all, allocated] = [sum(nodes, size), sum(nodes, used)];
  const other = sum(nodes.filter(isOut), (node) => size(node) - used(node));
  return [allocated, all - allocated - other, other, all];
}

const cpusOf = ({ total }: Node): number => total.cpus;
const nodeTally = (group: NodeGroup) =>
  tally(
    group,
    () => 1,
    ({ used }) => Math.min(used.cpus, 1),
  );
const limit = (seconds: number | undefined, otherwise: string): string =>
  seconds === undefined ? otherwise : shortClock(seconds);
const starred = ({ partition: { name, isDefault } }: NodeGroup): string =>
  isDefault ? `${name}*` : name;

/** Nodes that differ in one of these go on separate lines. */
export const SEPARATING_FIELDS: readonly GroupField[] = [
  field("b features_act", "ACTIVE_FEATURES", ofNode(featuresOf)),
  field(
    "E reason",
    "REASON",
    ofNode((node) => reasonOf(node) ?? "none"),
  ),
  field("f features", "AVAIL_FEATURES", ofNode(featuresOf)),
  field("G gres", "GRES", ofNode(gresOf)),
  field(
    "n nodehost",
    "HOSTNAMES",
    ofNode(({ name }) => name),
  ),
  field(
    "o nodeaddr",
    "NODE_ADDR",
    ofNode(({ agent }) => agent.host),
  ),
  field("P partition", "PARTITION", starred),
  field("R partitionname", "PARTITION", ({ partition }) => partition.name),
  field(
    "t statecompact",
    "STATE",
    ofNode((node) => stateOf(node).replace(/\w+/, (word) => SHORT_STATES[word] ?? word)),
    stateOrder,
  ),
  field("T statelong", "STATE", ofNode(stateOf), stateOrder),
  field(
    "allocmem",
    "ALLOCMEM",
    ofNode(({ used }) => used.mem),
  ),
  field(
    "gresused",
    "GRES_USED",
    ofNode((node) => gresOf(node, node.agent.used)),
  ),
  field("statecomplete", "STATECOMPLETE", ofNode(wholeStateOf), stateOrder),
];

/** With `--exact`, so do those that differ in these. */
export const SIZE_FIELDS: readonly GroupField[] = [
  least("c cpus", "CPUS", cpusOf),
  field(
    "e freemem",
    "FREE_MEM",
    range((node) => loadOf(node)?.freeMem, 0),
  ),
  least("m memory", "MEMORY", ({ total }) => total.mem),
  field(
    "O cpusload",
    "CPU_LOAD",
    range((node) => loadOf(node)?.cpus, 2),
  ),
  least("X sockets", "SOCKETS", cpusOf),
  field("z socketcorethread", "S:C:T", (group) => `${least("", "", cpusOf).text(group)}:1:1`),
];

export const NODE_FIELDS: readonly GroupField[] = [
  ...SEPARATING_FIELDS,
  ...SIZE_FIELDS,
  field("a available", "AVAIL", "up"),
  field("A nodeai", "NODES(A/I)", (group) => nodeTally(group).slice(0, 2).join("/")),
  field("B maxcpuspernode", "MAX_CPUS_PER_NODE", "UNLIMITED"),
  field("C cpusstate", "CPUS(A/I/O/T)", (group) =>
    tally(group, cpusOf, ({ used }) => used.cpus).join("/"),
  ),
  field("d disk", "TMP_DISK", "0"),
  field("D nodes", "NODES", ({ nodes }) => nodes.length),
  field("F nodeaiot", "NODES(A/I/O/T)", (group) => nodeTally(group).join("/")),
  field("g groups", "GROUPS", "all"),
  field("h oversubscribe", "OVERSUBSCRIBE", "NO"),
  field("H timestamp", "TIMESTAMP", "Unknown"),
  field("I priorityjobfactor", "PRIO_JOB_FACTOR", "1"),
  field("l time", "TIMELIMIT", ({ partition }) => limit(partition.maxSeconds, "infinite")),
  field("L defaulttime", "DEFAULTTIME", ({ partition }) => limit(partition.defaultSeconds, "n/a")),
  field("M preemptmode", "PREEMPT_MODE", "REQUEUE"),
  field("N nodelist", "NODELIST", ({ nodes }) => compressHosts(nodes.map(({ name }) => name))),
  field("p prioritytier priority", "PRIO_TIER", "1"),
  field("r root", "ROOT", "no"),
  field("s size", "JOB_SIZE", "1-infinite"),
  field("S allocnodes", "ALLOCNODES", "all"),
  field("u user", "USER", "Unknown"),
  field("U userlong", "USER", "Unknown"),
  field("v version", "VERSION", SLURM_VERSION),
  field("V cluster", "CLUSTER", "N/A"),
  field("w weight", "WEIGHT", "1"),
  field("Y cores", "CORES", "1"),
  field("Z threads", "THREADS", "1"),
  field("comment", "COMMENT", "(null)"),
  field("extra", "EXTRA", "(null)"),
  field("port", "PORT", "0"),
];

const joined = (letters: string, between: string): string =>
  [...letters].map((letter) => `%${letter}`).join(between);

export const ALL_NODE_FIELDS = `${joined("abcdefghlmnoprstuvwz", "|")}|${joined("ABCDEFGHILMNOPRSTUVXYZ", " |")} `;
