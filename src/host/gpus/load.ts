/** How busy cards are at this moment, as nvidia-smi tells it, and how much of that is one task's. */
import type { GpuReading } from "../../protocol/live-use.ts";
import { askNvidia } from "./nvidia-smi.ts";

const QUERY = [
  "--query-gpu=uuid,index,utilization.gpu,memory.used",
  "--format=csv,noheader,nounits",
];
/** The most that older versions of `pmon` take. */
const CARDS_PER_PMON = 4;
/** Up to these, a card counts as unused, whoever is on it. */
const IDLE_PERCENT = 2;
const IDLE_MIB = 32;

interface Load {
  /** Of the last second or less: the part in which a kernel ran. */
  readonly percent: number | undefined;
  readonly memMiB: number | undefined;
}

interface ProcessLoad extends Load {
  readonly pid: number;
}

export interface CardLoad extends Load {
  readonly index: string;
  /** Only of a card that is shared, and only if the tool could list them. */
  processes?: ProcessLoad[];
}

/** None for "[N/A]", "-" and their like. */
function numberIn(cell: string | undefined): number | undefined {
  return /^\d+$/.test(cell ?? "") ? Number(cell) : undefined;
}

function parseCards(text: string): [string, CardLoad][] {
  return text.split("\n").flatMap((line): [string, CardLoad][] => {
    const [uuid = "", index, percent, memory] = line.split(",").map((cell) => cell.trim());
    if (!uuid.startsWith("GPU-") || index === undefined) return [];
    return [[uuid, { index, percent: numberIn(percent), memMiB: numberIn(memory) }]];
  });
}

/** The columns differ between drivers, so they are found by title. A card in no row is unknown. */
function addProcesses(cards: readonly CardLoad[], text: string): void {
  const rows = text.split("\n").map((line) => line.replace(/^#/, "").trim().split(/\s+/));
  const titles = rows.find((row) => row[0] === "gpu") ?? [];
  for (const row of rows) {
    const cell = (title: string): string | undefined => row[titles.indexOf(title)];
    const card = cards.find(({ index }) => index === cell("gpu"));
    if (card === undefined) continue;
    card.processes ??= [];
    const [pid, percent, memMiB] = ["pid", "sm", "fb"].map((title) => numberIn(cell(title)));
    if (pid !== undefined) card.processes.push({ pid, percent, memMiB });
  }
}

/** By UUID. Listing processes takes the tool about a second, so it is done only for `shared`. */
export async function readLoads(
  tool: string,
  held: ReadonlySet<string>,
  shared: ReadonlySet<string>,
): Promise<Map<string, CardLoad>> {
  const loads = new Map(parseCards(await askNvidia(tool, QUERY)));
  // One broken card can fail the question about all of them.
  const missing = [...held].filter((uuid) => !loads.has(uuid));
  const answers = await Promise.all(missing.map((uuid) => askNvidia(tool, [...QUERY, "-i", uuid])));
  for (const [uuid, load] of answers.flatMap(parseCards)) loads.set(uuid, load);
  const cards = [...shared].flatMap((uuid) => loads.get(uuid) ?? []);
  for (let at = 0; at < cards.length; at += CARDS_PER_PMON) {
    const some = cards.slice(at, at + CARDS_PER_PMON);
    const indices = some.map(({ index }) => index).join(",");
    addProcesses(some, await askNvidia(tool, ["pmon", "-c", "1", "-s", "um", "-i", indices]));
  }
  return loads;
}

/** Unknown if any part is. */
function sum(parts: readonly (number | undefined)[]): number | undefined {
  return parts.reduce(
    (all, part) => (all === undefined || part === undefined ? undefined : all + part),
    0,
  );
}

function readingOf(percent: number | undefined, memMiB: number | undefined): GpuReading {
  return { busy: percent === undefined ? undefined : percent / 100, memMiB };
}

/** All that happens on a card is the doing of the task that holds it whole. */
export function useOfWhole(cards: readonly (CardLoad | undefined)[]): GpuReading {
  return readingOf(sum(cards.map((card) => card?.percent)), sum(cards.map((card) => card?.memMiB)));
}

/**
 * The part of the processes `own`, where `known` has those of every task with a share. The tool
 * prints the same for an idle process as for one that it cannot measure, and in a container it may
 * give other ids or none. So a zero is believed only if the card is unused, or the tool has shown
 * that it sees some task's use.
 */
export function useOfShare(
  card: CardLoad | undefined,
  own: ReadonlySet<number>,
  known: ReadonlySet<number>,
): GpuReading {
  if (card?.processes === undefined) return {};
  const { processes, percent = Infinity, memMiB = Infinity } = card;
  const mine = processes.filter(({ pid }) => own.has(pid));
  const ours = processes.filter(({ pid }) => known.has(pid));
  const seesWork = percent <= IDLE_PERCENT || ours.some((one) => one.percent);
  const seesMemory = memMiB <= IDLE_MIB || ours.length > 0;
  const work = mine.reduce((all, one) => all + (one.percent ?? 0), 0);
  return readingOf(
    seesWork ? Math.min(100, work) : undefined,
    seesMemory ? sum(mine.map((one) => one.memMiB)) : undefined,
  );
}
