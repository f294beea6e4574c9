import type { KeyRotation } from "../../api/rotation.ts";
import { AllotError } from "../../client/errors.ts";
import { connectForTokens } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import type { CommonFlags } from "../flags.ts";

type Key = KeyRotation["key"];

const NAMES = { ca: "the authority", bus: "the bus's secret" };

const AFTERWARDS = {
  ca: "Give users the new ca.pem from a master's folder. Their old one still works, and trusts the old key too.",
  bus: "The old one is refused.",
};

const LEFT_BEHIND = {
  ca: "These still trust the old authority:",
  bus: "These are off the bus until their agent has renewed its credentials, or they are restarted:",
};

function linesOf({ behind, behindCount }: KeyRotation): string[] {
  const more = behindCount > behind.length ? [`  and ${behindCount - behind.length} more`] : [];
  return [...behind.map(({ who, problem }) => `  ${who} ${problem}`), ...more];
}

export function rotate(key: Key) {
  return async (_: string[], flags: CommonFlags & { readonly force?: true }): Promise<void> => {
    const rotation = await (await connectForTokens(flags)).rotate(key, { force: flags.force });
    const lines = linesOf(rotation);
    if (flags.json) await printJson(rotation);
    if (rotation.state === "steady" && !flags.json) {
      const left = lines.length > 0 ? [LEFT_BEHIND[key], ...lines] : [];
      await printLines(`${NAMES[key]} is replaced. ${AFTERWARDS[key]}`, ...left);
    }
    if (rotation.state === "steady") return;
    if (!flags.json) await printLines("These have not taken the new key:", ...lines);
    const canForce = rotation.behind.some(({ who }) => !who.startsWith("the master on"));
    throw new AllotError(
      "conflict",
      `the rotation is not finished, and jobs run on: see to those, and run \`allot rotate ${key}\` again` +
        (canForce ? ", or go on without them with --force" : ""),
    );
  };
}

export async function showRotations(_: string[], flags: CommonFlags): Promise<void> {
  const api = await connectForTokens(flags);
  const bus = await api.showRotation("bus");
  // A cluster without TLS has no authority.
  const ca = await api.showRotation("ca").catch((error: unknown) => {
    if (error instanceof AllotError && error.code === "conflict") return undefined;
    throw error;
  });
  const rotations = ca ? [ca, bus] : [bus];
  if (flags.json) return printJson(rotations);
  const describe = (rotation: KeyRotation): string[] => {
    const { key, generation, state } = rotation;
    const times = ["never replaced", "replaced once"][generation] ?? `replaced ${generation} times`;
    const unfinished = `a rotation is unfinished (${state}): run \`allot rotate ${key}\``;
    return [`${key}: ${state === "steady" ? times : unfinished}`, ...linesOf(rotation)];
  };
  return printLines(...rotations.flatMap(describe));
}
