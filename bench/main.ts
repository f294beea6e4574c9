/** `npm run bench -- NAME [--json] [FLAGS]` */
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import type { Benchmark, Options } from "./support/benchmark.ts";

const COUNTS = ["faults", "tasks", "samples", "seconds", "seed"] as const;
type Flag = (typeof COUNTS)[number] | "peers";

const BENCHMARKS = new Map<string, [() => Promise<{ run: Benchmark }>, ...Flag[]]>([
  ["throughput", [() => import("./throughput.ts"), "peers"]],
  ["functions", [() => import("./functions.ts"), "peers"]],
  ["preemption", [() => import("./preemption.ts"), "peers", "samples"]],
  ["failover", [() => import("./failover.ts"), "samples", "seconds"]],
  ["faults", [() => import("./faults.ts"), "faults", "tasks", "seed"]],
  ["container", [() => import("./container.ts")]],
]);

function refuse(problem: string): never {
  const forms = [...BENCHMARKS].map(([name, [, ...flags]]) => {
    const options = flags.map((flag) => ` [--${flag} ${flag === "peers" ? "DIR" : "N"}]`);
    return `  npm run bench -- ${name}${options.join("")} [--json]`;
  });
  console.error([problem, "Usage:", ...forms].join("\n"));
  process.exit(2);
}

function countOf(flag: Flag, text: string): number {
  const least = flag === "seed" ? 0 : 1;
  if (/^\d{1,10}$/.test(text) && Number(text) >= least) return Number(text);
  throw new Error(`--${flag} must be a whole number from ${least}, not "${text}".`);
}

function parse() {
  try {
    const [name = "", ...args] = process.argv.slice(2);
    const found = BENCHMARKS.get(name);
    if (!found) throw new Error(`There is no benchmark "${name}".`);
    const [load, ...flags] = found;
    const valued = Object.fromEntries(flags.map((flag) => [flag, { type: "string" } as const]));
    const { values }: { values: Record<string, unknown> } = parseArgs({
      args,
      options: { ...valued, json: { type: "boolean" } },
    });
    const options: Options = { peers: undefined };
    for (const flag of flags) {
      const text = values[flag];
      if (typeof text !== "string") continue;
      // npm runs scripts from the package's root, and says where the user was.
      if (flag === "peers") options.peers = resolve(process.env.INIT_CWD ?? ".", text);
      else options[flag] = countOf(flag, text);
    }
    return { name, load, options, json: values.json === true };
  } catch (error) {
    return refuse((error as Error).message);
  }
}

const { name, load, options, json } = parse();
try {
  const { figures, text, failed } = await (await load()).run(options);
  console.log(json ? JSON.stringify({ benchmark: name, ...figures }, null, 2) : text);
  if (failed) process.exitCode = 1;
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
