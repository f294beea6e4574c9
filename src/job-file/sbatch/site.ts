/** The options whose meaning depends on the cluster: which agents, whose share, and mail. */
import { valuesOf, WHOLE_CLUSTER } from "../../protocol/attributes.ts";
import { PLAIN_NAME } from "../../protocol/demand.ts";
import type { Constraints, NotifyEvent } from "../../protocol/job-spec.ts";
import type { Agent } from "../../protocol/views.ts";
import { InputError, quote } from "../errors.ts";
import type { JobFile } from "../job.ts";
import { readFeatures } from "./features.ts";
import { expandHosts } from "./hostlist.ts";
import type { Reading } from "./reading.ts";

const MAX_NAMED_NODES = 20_000;
const MAX_SHOWN = 8;

/** What the cluster has, and what it lets the submitter do. */
export interface Site {
  readonly agents: readonly Pick<Agent, "name" | "attributes" | "total">[];
  readonly canNotify: boolean;
  mayUse(role: string): boolean;
}

/** So that the cluster is asked only for what a job's options need. */
export const NEED_AGENTS = ["partition", "constraint", "nodelist", "exclude"];
export const NEED_STATUS = ["account", "mail-type"];

function declared({ agents }: Site, attribute: string): Set<string> {
  return new Set(agents.flatMap(({ attributes }) => valuesOf(attributes[attribute])));
}

function shown(names: Iterable<string>): string {
  const all = [...names];
  return all.slice(0, MAX_SHOWN).join(", ") + (all.length > MAX_SHOWN ? ", …" : "");
}

export function readNodeNames(text: string): string[] {
  if (text.includes("/")) throw new InputError("a file of nodes is not supported: list them");
  const names = [...new Set(expandHosts(text))];
  if (names.length > MAX_NAMED_NODES) throw new InputError(`names over ${MAX_NAMED_NODES} nodes`);
  return names;
}

/** `nodes` is how many the job has, if that is known before it starts. */
export function agentChoiceOf(
  reading: Reading,
  site: Site,
  nodes: number | undefined,
): Record<"require" | "prefer" | "exclude", Constraints> {
  const given = (attribute: string, values: string[] | undefined): Constraints =>
    values?.length ? { [attribute]: values } : {};
  const features = (text: string): string[] => (text === "" ? [] : readFeatures(text, nodes));
  // With no agents at all there is nothing to hold a name against, and the job waits for some.
  const checked = (attribute: string, values: string[], problem: string): string[] => {
    const known = declared(site, attribute);
    const unknown = values.flatMap((one) => one.split("&")).filter((one) => !known.has(one));
    if (site.agents.length === 0 || unknown.length === 0) return values;
    throw new InputError(`${problem} ${shown(new Set(unknown))}`);
  };
  const partitions = reading.read("partition", (text) => partitionsIn(text, reading, site));
  const required = reading.read("constraint", (text) =>
    checked("features", features(text), "Invalid feature specification: no agent has"),
  );
  const listed = reading.read("nodelist", (text) =>
    checked("name", readNodeNames(text), "Invalid node name specified: no agent is named"),
  );
  const excluded = reading.read("exclude", readNodeNames);
  const names = declared(site, "name");
  const strangers = excluded?.filter((name) => !names.has(name)) ?? [];
  if (strangers.length > 0) reading.note("exclude", `names no agent with ${shown(strangers)}`);
  return {
    require: {
      ...given("partition", partitions),
      ...given("features", required),
      ...given("name", listed),
    },
    prefer: given("features", reading.read("prefer", features)),
    exclude: given("name", excluded),
  };
}

/** None stands for the whole cluster. */
function partitionsIn(text: string, reading: Reading, site: Site): string[] {
  const known = declared(site, "partition");
  const names = text.split(",").filter(Boolean);
  if (names.includes(WHOLE_CLUSTER) && !known.has(WHOLE_CLUSTER)) return [];
  if (known.size === 0) {
    reading.note("partition", "means the whole cluster, which declares no partitions");
    return [];
  }
  const unknown = names.filter((name) => !known.has(name));
  if (unknown.length === 0) return names;
  throw new InputError(`invalid partition specified: ${shown(unknown)}; there are ${shown(known)}`);
}

export function roleOf(reading: Reading, site: Site): string | undefined {
  const account = reading.text("account");
  if (account === undefined) return undefined;
  if (PLAIN_NAME.test(account) && site.mayUse(account)) return account;
  reading.note("account", `is ignored: you may not use a role named ${quote(account)}`);
  return undefined;
}

const MAIL_TYPES = new Map<string, readonly NotifyEvent[]>([
  ["NONE", []],
  ["BEGIN", ["begin"]],
  ["END", ["end"]],
  ["FAIL", ["fail"]],
  ["ALL", ["begin", "end", "fail"]],
]);

export function notifyOf(reading: Reading, { canNotify }: Site): JobFile["notify"] {
  const types = reading.text("mail-type")?.toUpperCase().split(",").filter(Boolean) ?? [];
  if (types.length === 0 || types.includes("NONE")) return undefined;
  if (!canNotify) {
    reading.note("mail-type", "is ignored: this cluster sends no notifications");
    return undefined;
  }
  const others = types.filter((type) => !MAIL_TYPES.has(type));
  if (others.length > 0) reading.note("mail-type", `sends nothing for ${shown(others)}`);
  if (reading.has("mail-user"))
    reading.note("mail-user", "is ignored: notifications go to the job's own user");
  return [...new Set(types.flatMap((type) => MAIL_TYPES.get(type) ?? []))];
}
