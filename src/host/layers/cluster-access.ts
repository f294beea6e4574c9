/** Tells a task that has a job's token where the cluster is, and puts our commands on its PATH. */

import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ProcessSpec } from "../../protocol/process.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import { lazily } from "../../runtime/retry.ts";
import { writeSlurmCommands } from "../../runtime/slurm-commands.ts";
import { layoutOf } from "../folder/layout.ts";
import { DEFAULT_PATH } from "../launch/command.ts";
import { withLayer } from "./layer.ts";

/** After this long, a task that starts has the gateways looked up again for those that follow. */
const FRESH_MS = 5000;
/** Apart, as some tools take any `srun` on their PATH to mean that they should use Slurm. */
const SLURM_FOLDER = "slurm";

export interface Gateways {
  readonly urls: readonly string[];
  /** In PEM, under TLS. */
  readonly ca?: string | undefined;
}

interface AccessOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly log: Logger;
  findGateways(): Promise<Gateways>;
}

export function withClusterAccess(inner: Host, { dir, log, findGateways }: AccessOptions): Host {
  const bin = join(layoutOf(dir).shared, "bin");
  const install = lazily(async () => installCommands(bin));
  /** Undefined until the first lookup has ended. */
  let variables: Record<string, string> | undefined;
  let lookup = Promise.resolve();
  let staleAtMs = -Infinity;

  function refresh(): Promise<void> {
    if (performance.now() < staleAtMs) return lookup;
    staleAtMs = performance.now() + FRESH_MS;
    lookup = Promise.all([
      install().catch((err) => log.warn({ err }, "cannot put allot on the PATH of tasks")),
      findGateways().catch((err) => log.warn({ err }, "cannot tell tasks where the cluster is")),
    ]).then(([, found]) => {
      variables = found ? variablesOf(found) : (variables ?? {});
    });
    return lookup;
  }

  function withAccess(process: ProcessSpec): ProcessSpec {
    void refresh();
    const env = { ...process.env, ...variables };
    // A container has only its image's programs.
    if (process.image === undefined) env.PATH = pathOf(process, bin);
    return { ...process, env };
  }

  const hasToken = ({ env }: ProcessSpec): boolean => env.ALLOT_JOB_TOKEN !== undefined;
  // Only the first tasks have to wait. A layer's bookkeeping would slow all the others.
  const waiting = withLayer(inner, {
    concerns: (process) => variables === undefined && hasToken(process),
    prepare: (process) => refresh().then(() => withAccess(process)),
  });
  return {
    ...waiting,
    perform(effect) {
      const isReady = variables && effect.type === "spawn" && hasToken(effect.process);
      waiting.perform(isReady ? { type: "spawn", process: withAccess(effect.process) } : effect);
    },
  };
}

/** Ours come last, and hide nothing. Only on the default PATH do they go before a real Slurm's. */
function pathOf({ env, sharedEnv }: ProcessSpec, bin: string): string {
  const own = env.PATH ?? sharedEnv.PATH;
  if (env.SLURM_JOB_ID === undefined) return `${own ?? DEFAULT_PATH}:${bin}`;
  const slurm = join(bin, SLURM_FOLDER);
  return own === undefined ? `${slurm}:${DEFAULT_PATH}:${bin}` : `${own}:${bin}:${slurm}`;
}

function variablesOf({ urls, ca }: Gateways): Record<string, string> {
  return { ALLOT_JOB_URL: urls.join(","), ...(ca !== undefined && { ALLOT_JOB_CA: ca }) };
}

function installCommands(bin: string): void {
  const program = fileURLToPath(new URL("./allot.js", import.meta.url));
  const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;
  // The executor's own Node may lie in a folder that is closed to the task's user.
  const script = `#!/bin/sh\nnode=${quoted(process.execPath)}\n[ -x "$node" ] || node=node\nexec "$node" ${quoted(program)} "$@"\n`;
  const slurm = join(bin, SLURM_FOLDER);
  mkdirSync(slurm, { recursive: true });
  for (const folder of [bin, slurm]) chmodSync(folder, 0o755);
  writeSlurmCommands(slurm);
  replaceFileSync(join(bin, "allot"), script, { sync: "nothing" });
  chmodSync(join(bin, "allot"), 0o755);
}
