/** What the commands that list have in common. */
import { setTimeout as sleep } from "node:timers/promises";
import { printable, write } from "../cli/display/streams.ts";
import { MAX_TIMER_MS } from "../protocol/time.ts";
import { clusterNamed } from "./cluster.ts";
import { print } from "./text/output.ts";
import { dateLine } from "./text/values.ts";

export type Options = ReadonlyMap<string, string>;

/** The values of an option that takes several, with commas between. */
export function listIn(options: Options, name: string): string[] | undefined {
  return options.get(name)?.split(",").filter(Boolean);
}

/** Whether a value passes an option that lists those wanted, or was not given. */
export function passes(options: Options, name: string, value: string | undefined): boolean {
  const wanted = listIn(options, name);
  return wanted === undefined || (value?.split(",").some((one) => wanted.includes(one)) ?? false);
}

/** `variables` is like `{ SQUEUE_SORT: "sort" }`. The command line overrides them. */
export function withVariables(
  options: Options,
  variables: Record<string, string>,
): Map<string, string> {
  const given = Object.entries(variables).flatMap(([variable, name]): [string, string][] => {
    const value = process.env[variable];
    return value === undefined || options.has(name) ? [] : [[name, value]];
  });
  return new Map([...given, ...options]);
}

export function refuseDumps(options: Options, instead: string): void {
  const asked = ["json", "yaml"].find((name) => options.has(name));
  if (asked) throw new Error(`--${asked} is not supported: use --format, or \`${instead} --json\``);
}

/** Prints a listing once or, with `--iterate`, until its reader has gone. */
export async function show(
  options: Options,
  list: () => Promise<Iterable<string>>,
): Promise<number> {
  const every = options.get("iterate");
  if (every !== undefined && !(Number(every) > 0)) throw new Error(`--iterate=${every}`);
  const isDated =
    !options.has("noheader") && ["long", "iterate", "verbose"].some((name) => options.has(name));
  const clusters = options.get("clusters");
  for (;;) {
    const lines = await list();
    if (isDated) await print([dateLine()]);
    if (clusters !== undefined) await print([`CLUSTER: ${printable(clusterNamed(clusters))}`]);
    await print(lines);
    if (every === undefined || !(await write(process.stdout, "\n"))) return 0;
    await sleep(Math.min(Number(every) * 1000, MAX_TIMER_MS));
  }
}
