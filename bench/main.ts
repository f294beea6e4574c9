/** `npm run bench -- NAME [--json] [--peers DIR]` */
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import type { Benchmark } from "./support/benchmark.ts";

const BENCHMARKS = new Map<string, () => Promise<{ run: Benchmark }>>([
  ["throughput", () => import("./throughput.ts")],
]);

const USAGE = `Usage: npm run bench -- ${[...BENCHMARKS.keys()].join("|")} [--json] [--peers DIR]`;

function refuse(problem: string): never {
  console.error(`${problem}\n${USAGE}`);
  process.exit(2);
}

function parse(): { name: string; json: boolean; peers: string | undefined } {
  try {
    const { values, positionals } = parseArgs({
      options: { json: { type: "boolean", default: false }, peers: { type: "string" } },
      allowPositionals: true,
    });
    // npm runs scripts from the package's root, and says where the user was.
    const peers = values.peers && resolve(process.env.INIT_CWD ?? ".", values.peers);
    return { name: positionals.join(" "), json: values.json, peers };
  } catch (error) {
    return refuse((error as Error).message);
  }
}

const { name, json, peers } = parse();
const load = BENCHMARKS.get(name) ?? refuse(`There is no benchmark "${name}".`);
try {
  const { figures, text } = await (await load()).run({ peers });
  console.log(json ? JSON.stringify({ benchmark: name, ...figures }, null, 2) : text);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
