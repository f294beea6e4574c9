/** Jobs that use up an agent's disk or memory. Allot must stop each, and say why. */
import type { Api } from "../../src/client/api.ts";
import type { Recorded, Violation } from "./check.ts";
import { MEMORY_MIB } from "./machine.ts";
import { submit } from "./work.ts";

/** Each is smaller than a service, so the kernel's own choice would be the service. */
const PROCESS_MIB = 20;
const HOLD = `dd if=/dev/zero bs=${PROCESS_MIB}M count=1 2>/dev/null | sleep 600`;
const PATIENCE_MS = 90_000;

const HOGS = {
  flood: { reason: "out-of-disk", command: "yes" },
  hog: {
    reason: "out-of-memory",
    command: `for i in $(seq ${MEMORY_MIB / PROCESS_MIB}); do ${HOLD} & done; wait`,
  },
};
export type HogKind = keyof typeof HOGS;

let hogs = 0;

/** Resolves once the job has ended, or has had time to. */
export async function runHog(api: Api, kind: HogKind, agent: string): Promise<void> {
  const { command } = HOGS[kind];
  const file = { name: `${kind}-${++hogs}`, command, require: { name: agent }, timeLimit: "60s" };
  const id = await submit(api, file);
  await api.waitJob(id, { timeoutMs: PATIENCE_MS }).catch(() => {});
}

export function checkHogs(recorded: readonly Recorded[]): Violation[] {
  return Object.entries(HOGS).flatMap(([kind, hog]) =>
    recorded
      .filter(({ name }) => name.startsWith(`${kind}-`))
      .flatMap(({ name, tasks }) => tasks.map((task) => ({ name, ...task })))
      .filter(({ state, reason }) => reason !== hog.reason && state !== "lost")
      .map(({ name, state, reason }) => ({
        kind: "hog-not-stopped",
        detail: `${name} is ${state} (${reason}), and not ${hog.reason}`,
      })),
  );
}
