import { syntaxOf } from "../../job-file/sbatch/getopt.ts";
import { compareHosts, expandHosts } from "../../job-file/sbatch/hostlist.ts";
import { ensure } from "../../protocol/collections.ts";
import { complain, connect, readCommandLine } from "../invocation.ts";
import { listIn, type Options, passes, refuseDumps, show, withVariables } from "../listing.ts";
import {
  ALL_NODE_FIELDS,
  NODE_FIELDS,
  type NodeGroup,
  SEPARATING_FIELDS,
  SIZE_FIELDS,
} from "../nodes/fields.ts";
import { listPartitions, type Node, type Partition, reasonOf } from "../nodes/nodes.ts";
import {
  type Format,
  field,
  formatLine,
  readFormat,
  readLongFormat,
  sortRows,
} from "../text/format.ts";

export const usage = `Usage: sinfo [OPTIONS]
Lists partitions and nodes, as Slurm's sinfo does.
  Which:  -p PARTITIONS, -n NODES, -t STATES, -d (not responding), -r (responding)
  How:    -o FORMAT, -O FIELDS, -l, -s (a summary), -N (by node), -R (why nodes are out), -e (exact),
          -S SORT, -h (no header), -i SECONDS`;

const SYNTAX = syntaxOf(`
  a,all M,clusters|cluster= d,dead e,exact federation o,format= O,Format= help hide i,iterate= json
  R,list-reasons local l,long noconvert N,Node n,nodes= h,noheader p,partition= T,reservation
  r,responding S,sort= t,states= s,summarize usage v,verbose V,version yaml`);

const VARIABLES = { SINFO_PARTITION: "partition", SINFO_SORT: "sort", SLURM_CLUSTERS: "clusters" };

const never = (): boolean => false;

/** In the order in which the start of a name is matched. */
const STATES: Readonly<Record<string, (node: Node) => boolean>> = {
  down: ({ base }) => base === "down",
  idle: ({ base }) => base === "idle",
  allocated: ({ base }) => base === "allocated" || base === "mixed",
  mixed: ({ base }) => base === "mixed",
  drain: ({ isDrained }) => isDrained,
  drained: ({ base, isDrained }) => isDrained && base === "idle",
  draining: ({ base, isDrained }) => isDrained && base !== "idle",
  drng: ({ base, isDrained }) => isDrained && base !== "idle",
  no_respond: ({ isResponding }) => !isResponding,
  ...Object.fromEntries(
    `unknown future reserved resv perfctrs npc cloud completing powering_down powered_down power_down
    powering_up planned fail maint reboot reboot_issued reboot_requested`
      .split(/\s+/)
      .map((name) => [name, never]),
  ),
};

export async function run(args: readonly string[]): Promise<number> {
  const options = withVariables(readCommandLine(args, SYNTAX).options, VARIABLES);
  refuseDumps(options, "allot agent list");
  if (options.has("reservation"))
    return show(options, async () => ["No reservations in the system"]);
  const isWanted = filterIn(options);
  const api = await connect();
  return show(options, async () => {
    const partitions = (await listPartitions(api)).filter(({ name }) =>
      passes(options, "partition", name),
    );
    const format = formatIn(options, partitions);
    for (const name of format.unknown) complain("", `Invalid node format specification: ${name}`);
    const groups = sorted(groupsOf(partitions, isWanted, format, options), partitions, options);
    const lines = groups.map((group) => formatLine(format, group));
    return options.has("noheader") ? lines : [formatLine(format), ...lines];
  });
}

function stateNamed(typed: string): (node: Node) => boolean {
  const start = typed.toLowerCase();
  const name = Object.keys(STATES).find((one) => one.startsWith(start));
  if (name) return STATES[name] ?? never;
  throw new Error(`Bad state string: "${typed}"\nvalid states: ${Object.keys(STATES)}`);
}

function filterIn(options: Options): (node: Node) => boolean {
  const names = options.has("nodes") ? new Set(expandHosts(options.get("nodes") ?? "")) : undefined;
  const states = listIn(options, "states")?.map((all) =>
    all.toLowerCase() === "all" ? [] : all.split("&").map(stateNamed),
  );
  return (node) =>
    (names?.has(node.name) ?? true) &&
    (states?.some((all) => all.every((isSo) => isSo(node))) ?? true) &&
    !options.has(node.isResponding ? "dead" : "responding") &&
    (!options.has("list-reasons") || reasonOf(node) !== undefined);
}

function formatIn(options: Options, partitions: readonly Partition[]): Format<NodeGroup> {
  const short = (text: string) => readFormat(text, NODE_FIELDS, ALL_NODE_FIELDS);
  const [letters, names] = [options.get("format"), options.get("Format")];
  if (letters !== undefined) return short(letters);
  if (names !== undefined) return readLongFormat(names, NODE_FIELDS, ALL_NODE_FIELDS);
  const widest = (least: number, texts: string[]): number =>
    texts.reduce((most, { length }) => Math.max(most, length), least);
  const partition = widest(
    9,
    partitions.map(({ name, isDefault }) => (isDefault ? `${name}*` : name)),
  );
  const node =
    widest(
      8,
      partitions.flatMap(({ nodes }) => nodes.map(({ name }) => name)),
    ) + 1;
  const isLong = options.has("long");
  if (options.has("summarize")) return short(`%${partition}P %.5a %.10l %.16F %N`);
  if (options.has("Node")) {
    const rest = isLong ? "%.11T %4c %.8z %.6m %.8d %.6w %.8f %20E" : "%6t";
    return short(`%${node}N %.6D %.${partition}P ${rest}`);
  }
  if (options.has("list-reasons"))
    return short(isLong ? "%20E %12U %19H %6t %N" : "%20E %9u %19H %N");
  if (isLong) return short(`%${partition}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N`);
  return short(process.env.SINFO_FORMAT || `%${partition}P %.5a %.10l %.6D %.6t %N`);
}

function groupsOf(
  partitions: readonly Partition[],
  isWanted: (node: Node) => boolean,
  { columns }: Format<NodeGroup>,
  options: Options,
): NodeGroup[] {
  const separating = options.has("exact")
    ? [...SEPARATING_FIELDS, ...SIZE_FIELDS]
    : SEPARATING_FIELDS;
  const keys = columns.map((column) => column.field).filter((one) => separating.includes(one));
  const isByPartition = keys.some(({ heading }) => heading === "PARTITION");
  const groups = new Map<string, NodeGroup>();
  const seen = new Set<Node>();
  for (const partition of partitions) {
    const nodes = partition.nodes.filter(isWanted);
    if (nodes.length === 0 && isByPartition && !options.has("Node")) {
      groups.set(partition.name, { partition, nodes });
    }
    for (const node of nodes) {
      const own = options.has("Node") ? [partition.name, node.name] : [];
      if (own.length === 0 && !isByPartition && seen.has(node)) continue;
      seen.add(node);
      const key = JSON.stringify([
        ...own,
        ...keys.map(({ text }) => text({ partition, nodes: [node] })),
      ]);
      ensure(groups, key, () => ({ partition, nodes: [] })).nodes.push(node);
    }
  }
  for (const { nodes } of groups.values()) nodes.sort((a, b) => compareHosts(a.name, b.name));
  return [...groups.values()];
}

/** `#P` is the order of the partitions themselves, and `N` that of host lists. */
function sorted(
  groups: NodeGroup[],
  partitions: readonly Partition[],
  options: Options,
): NodeGroup[] {
  const firstOf = ({ nodes }: NodeGroup): string => nodes[0]?.name ?? "";
  // Rows of one node share a place, so that a later key can order them.
  const places = new Map(
    groups
      .map(firstOf)
      .sort(compareHosts)
      .map((name, at) => [name, at]),
  );
  const usual = options.has("Node") ? "N" : options.has("list-reasons") ? "E" : "#P,-t";
  const fields = [
    field<NodeGroup>("#", "", ({ partition }) => partitions.indexOf(partition)),
    field<NodeGroup>("N", "", (group) => places.get(firstOf(group)) ?? 0),
    ...NODE_FIELDS,
  ];
  return sortRows(groups, (options.get("sort") ?? usual).replace("#P", "#"), fields);
}
