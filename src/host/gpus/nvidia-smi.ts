/** Asks NVIDIA's tool which GPUs the machine has. Device files may not exist before their first use. */
import { execFile } from "node:child_process";
import { parseXml, XmlElement } from "@rgrove/parse-xml";
import type { Device } from "../folder/formats.ts";
import { DEFAULT_PATH, findSystemProgram } from "../launch/command.ts";
import { orUndefined } from "../system/errors.ts";
import { readText } from "../system/processes.ts";

/** Without persistence mode, the driver first starts every card. */
const TIMEOUT_MS = 60_000;
const MAX_OUTPUT_BYTES = 16 * 2 ** 20;

const CARD = /^GPU (\d+): (.+) \(UUID: (GPU-[\w-]+)\)$/;
const INSTANCE = /^MIG (\S+) +Device +(\d+): \(UUID: (MIG-\S+)\)$/;

export interface Survey {
  /** As `nvidia-smi -L` gave it. While that stays the same, so does the rest. */
  readonly listing: string;
  readonly devices: readonly Device[];
  /** Whatever else it said, such as that a card does not answer. */
  readonly complaints: readonly string[];
}

export function findNvidiaTool(name: string): string | undefined {
  const folders = process.env.PATH?.split(":").filter((folder) => folder.startsWith("/")) ?? [];
  return findSystemProgram(name, [...folders, DEFAULT_PATH].join(":"));
}

const hanging = new Set<string>();

/** It fails if one card does, and still tells of the others. So a failure is only more text. */
export function askNvidia(tool: string, args: readonly string[]): Promise<string> {
  const noAnswer = `nvidia-smi has not answered in ${TIMEOUT_MS / 1000} s`;
  // One that is blocked in the driver cannot be killed, and must not get company.
  if (hanging.has(tool)) return Promise.resolve(noAnswer);
  return new Promise((resolve) => {
    const child = execFile(tool, args, { maxBuffer: MAX_OUTPUT_BYTES }, (error, out, err) => {
      clearTimeout(timer);
      hanging.delete(tool);
      resolve(error ? `${out}\n${err}`.trim() || error.message : out);
    });
    const timer = setTimeout(() => {
      hanging.add(tool);
      child.kill("SIGKILL");
      resolve(noAnswer);
    }, TIMEOUT_MS).unref();
  });
}

/** None on a machine without the tool. */
export async function surveyGpus(earlier?: Survey): Promise<Survey | undefined> {
  const tool = findNvidiaTool("nvidia-smi");
  if (tool === undefined) return undefined;
  const listing = await askNvidia(tool, ["-L"]);
  const isSound = earlier?.devices.every(({ problem }) => problem === undefined);
  if (listing === earlier?.listing && isSound) return earlier;
  const cards: Card[] = [];
  const complaints: string[] = [];
  for (const line of listing.split("\n").map((each) => each.trim())) {
    const [card, instance] = [listed(CARD.exec(line), 1, 2), listed(INSTANCE.exec(line), 2, 1)];
    if (card) cards.push({ ...card, instances: [] });
    else if (instance) cards.at(-1)?.instances.push(instance);
    else if (line !== "") complaints.push(line);
  }
  // Card by card, since a question about all of them fails with any.
  const described = cards.map(async (card) =>
    devicesOf(card, await askNvidia(tool, ["-q", "-x", "-i", card.uuid])),
  );
  const devices = (await Promise.all(described)).flat();
  // CUDA loads this module when it first runs, which it cannot do in a container.
  const modprobe = devices.length > 0 && findNvidiaTool("nvidia-modprobe");
  if (modprobe) await askNvidia(modprobe, ["-u", "-c", "0"]);
  return { listing, devices, complaints };
}

interface Listed {
  readonly index: string;
  readonly model: string;
  readonly uuid: string;
}

interface Card extends Listed {
  readonly instances: Listed[];
}

function listed(match: RegExpExecArray | null, index: number, model: number): Listed | undefined {
  if (match === null) return undefined;
  return { index: match[index] as string, model: match[model] as string, uuid: match[3] as string };
}

function devicesOf({ instances, ...card }: Card, report: string): Device[] {
  const cards = below(orUndefined(() => parseXml(report).root) ?? undefined, "gpu");
  const details = cards.find((one) => textAt(one, "uuid") === card.uuid);
  const own = instances.map((one) => ({ ...one, index: `${card.index}:${one.index}` }));
  if (details === undefined) {
    const problem = report.trim().split("\n")[0] || "nvidia-smi says nothing about it";
    return (own.length > 0 ? own : [card]).map((one) => ({ ...one, problem }));
  }
  const minor = numberAt(details, "minor_number");
  if (instances.length === 0) {
    const isEmpty = textAt(details, "mig_mode", "current_mig") === "Enabled";
    const memoryMiB = numberAt(details, "fb_memory_usage", "total");
    return [
      { ...card, minor, memoryMiB, ...(isEmpty && { problem: "MIG is on, with no instance" }) },
    ];
  }
  const parts = below(details, "mig_devices", "mig_device");
  return own.map((instance, at) => {
    const part = parts.find((one) => textAt(one, "index") === instances[at]?.index);
    const memoryMiB = numberAt(part, "fb_memory_usage", "total");
    return { ...instance, card: card.uuid, minor, memoryMiB, caps: capsOf(minor, part) };
  });
}

/** The minor numbers of the two files in /dev/nvidia-caps that open a MIG instance. */
function capsOf(card: number | undefined, part: XmlElement | undefined): number[] {
  const instance = `gpu${card}/gi${textAt(part, "gpu_instance_id")}`;
  const names = [
    `${instance}/access`,
    `${instance}/ci${textAt(part, "compute_instance_id")}/access`,
  ];
  const table = readText("/proc/driver/nvidia-caps/mig-minors") ?? "";
  const rows = table.split("\n").map((line) => line.split(" "));
  return rows.filter(([name = ""]) => names.includes(name)).map(([, minor]) => Number(minor));
}

function below(element: XmlElement | undefined, ...path: string[]): XmlElement[] {
  const [name, ...rest] = path;
  if (element === undefined || name === undefined) return element ? [element] : [];
  return element.children.flatMap((child) =>
    child instanceof XmlElement && child.name === name ? below(child, ...rest) : [],
  );
}

function textAt(element: XmlElement | undefined, ...path: string[]): string | undefined {
  return below(element, ...path)[0]?.text.trim();
}

/** Such as "81559 MiB". None for "N/A". */
function numberAt(element: XmlElement | undefined, ...path: string[]): number | undefined {
  const number = Number.parseInt(textAt(element, ...path) ?? "", 10);
  return Number.isNaN(number) ? undefined : number;
}
