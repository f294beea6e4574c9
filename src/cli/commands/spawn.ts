import { namedVariables } from "../../job-file/component.ts";
import { InputError } from "../../job-file/errors.ts";
import { parsePair, parsePositiveDuration } from "../../job-file/units.ts";
import { frameworkName } from "../../library/frameworks/session.ts";
import { spawnFramework } from "../../library/frameworks/spawn.ts";
import { connect } from "../connect.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { type CommonFlags, readFlag } from "../flags.ts";
import { readOverrides } from "../typed-job.ts";

type SpawnFlags = CommonFlags & {
  readonly name?: string;
  readonly role?: string;
  readonly cpus?: string;
  readonly mem?: string;
  readonly env?: string[];
  readonly executor?: string[];
  readonly failoverTimeout?: string;
};

export async function spawn([module = ""]: string[], flags: SpawnFlags): Promise<void> {
  const { name, role, cpus, mem, failoverTimeout } = flags;
  // These mean what they do for a job, and are refused in the same words.
  const fields = await readOverrides({ role, cpus, mem, env: flags.env });
  const env = readFlag("--env", fields.env, (given) => namedVariables(given, process.env));
  const badName = frameworkName.optional().safeParse(name).error?.issues[0];
  if (badName) throw new InputError(`--name: ${badName.message}`);
  readFlag("--failover-timeout", failoverTimeout, parsePositiveDuration);
  const executors = readFlag("--executor", flags.executor, readExecutors);
  const options = { module, name, role, cpus, mem, env, failoverTimeout, executors };
  const spawned = await spawnFramework(await connect(flags), options);
  if (flags.json) return printJson(spawned);
  await printLines(spawned.name);
  if (process.stderr.isTTY) notice(`for its output: allot logs -f ${spawned.job}`);
}

function readExecutors(items: readonly string[]): Record<string, string> {
  const executors = new Map<string, string>();
  for (const [key, path] of items.map((item) => parsePair(item, "worker=worker.mjs"))) {
    if (executors.has(key)) throw new InputError(`${key} is given twice`);
    executors.set(key, path);
  }
  return Object.fromEntries(executors);
}
