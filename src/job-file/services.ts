/** The values of `update` and `volumes`. */
import type { ComponentSpec } from "../protocol/job-spec.ts";
import type { UpdatePolicy } from "../protocol/rollouts.ts";
import { toVariable } from "../protocol/slot.ts";
import { formatDuration } from "../protocol/time.ts";
import { MAX_VOLUMES_OF_COMPONENT, VOLUME_NAME } from "../protocol/volumes.ts";
import { InputError, quote, within } from "./errors.ts";
import { parseDuration, parsePositiveDuration } from "./units.ts";
import { isMapping, readBoolean, readText, readWords, wrongShape } from "./values.ts";

const UPDATE_KEYS: Record<string, (value: unknown) => UpdatePolicy> = {
  stablefor: (value) => ({ stableForMs: parseDuration(readText(value)) }),
  readywithin: (value) => ({ readyWithinMs: parsePositiveDuration(readText(value)) }),
  withdrawfor: (value) => ({ withdrawForMs: parseDuration(readText(value)) }),
  rollback: (value) => ({ rollback: readBoolean(value) }),
  surge: (value) => ({ surge: readBoolean(value) }),
};
const SPELT = "stableFor, readyWithin, withdrawFor, rollback and surge";

export function readUpdate(value: unknown): UpdatePolicy {
  if (!isMapping(value)) throw wrongShape(`a map with any of ${SPELT}`, value);
  const policy: UpdatePolicy = {};
  const seen = new Set<string>();
  for (const [typed, item] of Object.entries(value)) {
    const key = typed.toLowerCase().replace(/[-_ ]/g, "");
    const read = Object.hasOwn(UPDATE_KEYS, key) ? UPDATE_KEYS[key] : undefined;
    if (read === undefined) throw new InputError(`unknown key; there are ${SPELT}`, [typed]);
    if (seen.size === seen.add(key).size) throw new InputError("is given twice", [typed]);
    if (item !== null && item !== undefined)
      Object.assign(
        policy,
        within(typed, () => read(item)),
      );
  }
  return policy;
}

export function readVolumes(value: unknown): string[] {
  const names = readWords(value);
  if (names.length > MAX_VOLUMES_OF_COMPONENT)
    throw new InputError(`a component may have at most ${MAX_VOLUMES_OF_COMPONENT}`);
  for (const [at, name] of names.entries()) {
    if (!VOLUME_NAME.test(name)) {
      const rule = "up to 63 small letters, digits, _ and -, starting with a letter";
      throw new InputError(`${quote(name)} cannot name a volume: write ${rule}, and no path`);
    }
    const twin = names.slice(0, at).find((other) => toVariable(other) === toVariable(name));
    if (twin)
      throw new InputError(`${twin} and ${name} would both be ALLOT_VOLUME_${toVariable(name)}`);
  }
  return names;
}

/** Two copies must never write to one folder. */
export function checkVolumes(components: readonly ComponentSpec[]): void {
  const owners = new Map<string, string>();
  for (const { name, volumes = [] } of components) {
    for (const volume of volumes) {
      const other = owners.get(volume);
      if (other)
        throw new InputError(`${other} has ${volume} already, and no volume is shared`, [
          name,
          "volumes",
        ]);
      owners.set(volume, name);
    }
  }
}

/** A spec's `ready` or `update` as a job file has it: `everyMs: 2000` gives `every: 2s`. */
export function withDurationsSpelt<Spelt>(value: object | undefined): Spelt | undefined {
  const spell = ([key, item]: [string, unknown]) =>
    key.endsWith("Ms") ? [key.slice(0, -"Ms".length), formatDuration(item as number)] : [key, item];
  return value && Object.fromEntries(Object.entries(value).map(spell));
}
