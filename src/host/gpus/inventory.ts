/**
 * Which of the machine's GPUs an agent offers. Slots name them by position, so positions are kept
 * in a file for as long as an executor lives, and the executor reads them there.
 */
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Gpu } from "../../protocol/gpus.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import { parseStored, readIfPresent, storedText } from "../../runtime/stored.ts";
import { type Device, gpusFormat, type Inventory } from "../folder/formats.ts";
import { type Survey, surveyGpus } from "./nvidia-smi.ts";

const FILE = "gpus.json";
const WATCH_MS = 15_000;

/** As `agent start` was given them. */
export interface Declared {
  readonly gpus?: number | undefined;
  readonly gpuType?: string | undefined;
}

export function readInventory(dir: string): Inventory | undefined {
  const path = join(dir, FILE);
  const text = readIfPresent(path);
  return text === undefined ? undefined : parseStored(gpusFormat, text, path);
}

function writeInventory(dir: string, inventory: Inventory): void {
  replaceFileSync(join(dir, FILE), storedText(gpusFormat, inventory));
}

/** As an agent starts. Without GPUs or the tool there is no file, which the executor goes by. */
export function openInventory(
  dir: string,
  survey: Survey | undefined,
  declared: Declared,
  hasExecutor: boolean,
): Inventory {
  const inventory = takeInventory(survey, declared, hasExecutor ? readInventory(dir) : undefined);
  if (survey !== undefined || inventory.offered.length > 0) writeInventory(dir, inventory);
  else rmSync(join(dir, FILE), { force: true });
  return inventory;
}

/** The GPUs that this process was confined to. Like CUDA, it stops at the first invalid entry. */
function inheritedIds(env: NodeJS.ProcessEnv): string[] | undefined {
  const ids = env.CUDA_VISIBLE_DEVICES?.split(",").map((id) => id.trim());
  const invalid = ids?.findIndex((id) => !/^(\d+|(GPU|MIG)-.+)$/.test(id)) ?? -1;
  return ids && [...new Set(invalid === -1 ? ids : ids.slice(0, invalid))];
}

function namedBy(ids: readonly string[], devices: readonly Device[]): Device[] {
  const each = ids.map((id) =>
    devices.filter(
      ({ index, uuid, card }) =>
        index.split(":")[0] === id || uuid?.startsWith(id) || card?.startsWith(id),
    ),
  );
  return [...new Set(each.flat())];
}

/** Devices of `earlier` keep their positions, even those that have gone. */
export function takeInventory(
  survey: Survey | undefined,
  { gpus: count, gpuType }: Declared,
  earlier?: Inventory,
  env = process.env,
): Inventory {
  const ids = inheritedIds(env);
  const found = survey?.devices ?? [];
  // With no tool to ask, or a tool but no driver, the operator's word counts.
  const isDeclared = found.length === 0 && !earlier?.offered.some(({ uuid }) => uuid);
  const declared = Array.from({ length: count ?? 0 }, (_, at) => ({ index: ids?.[at] ?? `${at}` }));
  // A card that goes must not let in one that the operator has kept back.
  const free = found.filter((one) => !earlier?.others.some(({ uuid }) => uuid === one.uuid));
  const named = (from: readonly Device[]) => (ids ? namedBy(ids, from) : from).slice(0, count);
  const isWhole = survey?.complaints.length === 0;
  const wanted: readonly Device[] = isDeclared ? declared : named(isWhole ? found : free);
  const kept = (earlier?.offered ?? []).map(
    (old): Device =>
      wanted.find((one) => idOf(one) === idOf(old)) ?? {
        ...old,
        problem: survey?.complaints[0] ?? "it is no longer there, or no longer offered",
      },
  );
  const all = [...kept, ...wanted.filter((one) => !kept.includes(one))];
  const offered = all.map((one) => ({ ...one, model: gpuType ?? one.model }));
  return { offered, others: found.filter((one) => !all.some((its) => its.uuid === one.uuid)) };
}

/** What CUDA is told. */
export function idOf({ uuid, index }: Device): string {
  return uuid ?? index;
}

/** What the master is told. It also hears of cards that were broken, or missing, from the start. */
export function statedGpus(
  { offered }: Inventory,
  survey?: Survey,
  { gpus = 0 }: Declared = {},
): Gpu[] {
  const stated = offered.map(
    ({ model, memoryMiB, uuid, problem }): Gpu => ({ model, memoryMiB, uuid, problem }),
  );
  const broken = survey?.complaints.filter((line) => line.startsWith("Unable to determine")) ?? [];
  if (!stated.some(({ problem }) => problem))
    stated.push(...broken.map((problem) => ({ problem })));
  while (stated.length < gpus) stated.push({ problem: "--gpus counts it, but it was not found" });
  return stated;
}

interface Watched {
  readonly dir: string;
  readonly declared: Declared;
  readonly survey: Survey;
  readonly inventory: Inventory;
  readonly log: Logger;
}

/** Tells the agent when a GPU falls off the bus, comes back, or first appears. */
export function withGpuWatch(inner: Host, watched: Watched): Host {
  const { dir, declared, log } = watched;
  let { survey, inventory } = watched;
  let timer: NodeJS.Timeout | undefined;
  let isClosed = false;
  return {
    attach(deliver) {
      inner.attach(deliver);
      const look = async (): Promise<void> => {
        const latest = (await surveyGpus(survey)) ?? survey;
        const next = takeInventory(latest, declared, inventory);
        const gpus = statedGpus(next, latest, declared);
        const isSame =
          JSON.stringify(gpus) === JSON.stringify(statedGpus(inventory, survey, declared));
        if (isClosed) return;
        if (JSON.stringify(next) !== JSON.stringify(inventory)) writeInventory(dir, next);
        [survey, inventory] = [latest, next];
        if (isSame) return;
        log.warn({ gpus }, "this machine's GPUs have changed");
        deliver({ type: "gpus", gpus });
      };
      const plan = (): void => {
        if (isClosed) return;
        const failed = (err: unknown): void => log.warn({ err }, "cannot look at the GPUs");
        timer = setTimeout(() => void look().catch(failed).then(plan), WATCH_MS).unref();
      };
      plan();
    },
    perform: (effect) => inner.perform(effect),
    close() {
      isClosed = true;
      clearTimeout(timer);
      return inner.close();
    },
  };
}
