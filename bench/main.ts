/** `npm run bench -- NAME [--json] [FLAGS]` */
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import type { Benchmark, Options } from "./support/benchmark.ts";

const COUNTS = ["agents", "rate", "mib", "faults", "tasks", "samples", "seconds", "seed"] as const;
const SWITCHES = ["plot", "secure", "json"] as const;
type Flag = (typeof COUNTS)[number] | (typeof SWITCHES)[number] | "peers";

/** Each is the file of that name, with the flags that it takes. */
const BENCHMARKS = new Map<string, Flag[]>([
  ["throughput", ["peers", "tasks", "secure"]],
  ["functions", ["peers", "secure"]],
  ["latency", ["peers", "samples", "secure"]],
  ["startup", ["peers"]],
  ["commands", ["samples", "secure"]],
  ["scale", ["agents", "rate", "seconds", "secure"]],
  ["allocator", ["agents", "plot"]],
  ["queue", ["tasks", "samples", "secure"]],
  ["soak", ["tasks", "secure"]],
  ["fairness", ["samples", "secure"]],
  ["preemption", ["peers", "samples", "secure"]],
  ["failover", ["samples", "seconds", "secure"]],
  ["faults", ["faults", "tasks", "seed"]],
  ["container", []],
  ["step", ["samples", "secure"]],
  ["slurm-tools", ["tasks", "samples"]],
  ["files", ["mib"]],
  ["dashboard", ["agents", "tasks"]],
]);

function isSwitch(flag: Flag): flag is (typeof SWITCHES)[number] {
  return SWITCHES.some((each) => each === flag);
}

function refuse(problem: string): never {
  const forms = [...BENCHMARKS].map(([name, flags]) => {
    const valueFor = (flag: Flag): string =>
      isSwitch(flag) ? "" : flag === "peers" ? " DIR" : " N";
    const options = flags.map((flag) => ` [--${flag}${valueFor(flag)}]`);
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
    const flags = BENCHMARKS.get(name);
    if (!flags) throw new Error(`There is no benchmark "${name}".`);
    const valued = Object.fromEntries(
      flags.map((flag) => [flag, { type: isSwitch(flag) ? "boolean" : "string" } as const]),
    );
    const { values }: { values: Record<string, unknown> } = parseArgs({
      args,
      options: { ...valued, json: { type: "boolean" } },
    });
    const options: Options = { peers: undefined };
    for (const flag of flags) {
      const text = values[flag];
      if (flag === "plot") options.plot = text === true;
      if (typeof text !== "string" || isSwitch(flag)) continue;
      // npm runs scripts from the package's root, and says where the user was.
      if (flag === "peers") options.peers = resolve(process.env.INIT_CWD ?? ".", text);
      else options[flag] = countOf(flag, text);
    }
    return { name, options, json: values.json === true, secure: values.secure === true };
  } catch (error) {
    return refuse((error as Error).message);
  }
}

const { name, options, json, secure } = parse();
// Read wherever a benchmark starts a cluster.
if (secure) process.env.ALLOT_BENCH_SECURE = "1";
try {
  const { run }: { run: Benchmark } = await import(`./${name}.ts`);
  const { figures, text, failed } = await run(options);
  console.log(json ? JSON.stringify({ benchmark: name, ...figures }, null, 2) : text);
  if (failed) process.exitCode = 1;
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
