/** Runs targets in a child process, which may then loop, stall or run out of memory. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { readText } from "../../src/host/system/processes.ts";
import type { Note, Order } from "./child.ts";
import { inputsOf } from "./inputs.ts";

/** For one input. Time spent waiting for a processor does not count, so a busy machine is no hang. */
const HANG_MS = 5000;
const HEAP_MIB = 512;
const POLL_MS = 50;
/** A target is given up after this many. */
const MAX_FINDINGS = 10;
const MS_PER_TICK = 10;

export interface Finding {
  readonly kind: "crash" | "hang";
  readonly index: number;
  readonly message: string;
  readonly input: Buffer;
}

export interface Result {
  readonly name: string;
  accepted: number;
  refused: number;
  cpuMs: number;
  readonly findings: Finding[];
}

export interface FuzzOptions extends Pick<Order, "names" | "seed"> {
  /** The URL of a module that exports `TARGETS`. */
  readonly module: string;
  readonly inputs: number;
  /** Each takes an equal part of every target's inputs. */
  readonly processes?: number;
  readonly hangMs?: number;
  onResult?(result: Result): void;
}

export async function fuzz(options: FuzzOptions): Promise<Result[]> {
  const { module, names, inputs, processes = 1, onResult } = options;
  const results = names.map(
    (name): Result => ({ name, accepted: 0, refused: 0, cpuMs: 0, findings: [] }),
  );
  const partsLeft = results.map(() => processes);
  const onDone = (position: number): void => {
    if (--partsLeft[position] === 0) onResult?.(results[position]);
  };
  const dir = mkdtempSync(join(tmpdir(), "allot-fuzz-"));
  const remove = () => rmSync(dir, { recursive: true, force: true });
  process.once("exit", remove);
  try {
    const script = await bundle(module, dir);
    const edge = (part: number) => Math.floor((part * inputs) / processes);
    const parts = Array.from({ length: processes }, (_, part) => {
      const [range, progress] = [[edge(part), edge(part + 1)] as const, join(dir, `${part}`)];
      return runPart(options, { script, range, progress }, results, onDone);
    });
    await Promise.all(parts);
    return results;
  } finally {
    process.off("exit", remove);
    remove();
  }
}

/** As the product is bundled: under tsx, which names every closure, it runs at half the speed. */
async function bundle(module: string, dir: string): Promise<string> {
  const here = dirname(fileURLToPath(import.meta.url));
  const outfile = join(dir, "child.mjs");
  const contents = `import { TARGETS } from ${JSON.stringify(fileURLToPath(module))};
    import { feed } from "./child.ts";
    await feed(TARGETS, JSON.parse(process.argv[2]));`;
  symlinkSync(join(here, "../../node_modules"), join(dir, "node_modules"));
  await build({
    ...{ stdin: { contents, resolveDir: here }, outfile, bundle: true, packages: "external" },
    ...{ format: "esm", platform: "node", sourcemap: true, sourcesContent: false },
  });
  return outfile;
}

type Part = Pick<Order, "range" | "progress"> & { readonly script: string };

/** Adds to `results`. After a child's death, another goes on at the next input. */
async function runPart(
  { module, names, seed, hangMs = HANG_MS }: FuzzOptions,
  { script, range, progress }: Part,
  results: Result[],
  onDone: (position: number) => void,
): Promise<void> {
  let [position, from] = [0, range[0]];
  const found = async (kind: Finding["kind"], index: number, message: string) => {
    const { name, findings } = results[position];
    const input = inputsOf((await import(module)).TARGETS[name], seed)(index);
    from = index + 1;
    return findings.push({ kind, index, message, input }) >= MAX_FINDINGS;
  };
  const count = (accepted: number, refused: number, cpuMs = 0): void => {
    results[position].accepted += accepted;
    results[position].refused += refused;
    results[position].cpuMs += cpuMs;
  };
  const goOn = (): void => {
    onDone(position++);
    from = range[0];
  };
  while (position < names.length) {
    const first = position;
    const order = { names: names.slice(first), seed, range, from, progress };
    const child = startChild(script, order, hangMs);
    let isGivenUp = false;
    for await (const note of child.notes()) {
      if (note.type === "done") {
        count(note.accepted, note.refused, note.cpuMs);
        goOn();
      } else isGivenUp = await found("crash", note.index, note.message);
      if (isGivenUp) break;
    }
    if (isGivenUp) child.kill();
    const { hasHung, problem } = await child.ended;
    if (position === names.length) break;
    const [at, index, accepted, refused] = readProgress(progress);
    if (at < 0) throw new Error(`the fuzzer did not start: ${problem}`);
    if (first + at === position) count(accepted, refused);
    if (hasHung) isGivenUp ||= await found("hang", index, `no answer within ${hangMs / 1000} s`);
    else isGivenUp ||= await found("crash", index, problem);
    if (isGivenUp) goOn();
  }
}

function readProgress(path: string): Float64Array {
  return new Float64Array(new Uint8Array(readFileSync(path)).buffer);
}

function startChild(script: string, order: Order, hangMs: number) {
  writeFileSync(order.progress, Float64Array.of(-1, 0, 0, 0));
  const flags = [`--max-old-space-size=${HEAP_MIB}`, "--enable-source-maps"];
  const child = spawn(process.execPath, [...flags, script, JSON.stringify(order)], {
    env: {},
    stdio: ["ignore", "pipe", "pipe"],
  });
  const kill = () => void child.kill("SIGKILL");
  let hasHung = false;
  const timer = watch(child.pid as number, order.progress, hangMs, () => {
    hasHung = true;
    kill();
  });
  process.once("exit", kill);
  const ended = Promise.all([once(child, "exit"), text(child.stderr)]).then(([[code], said]) => {
    clearInterval(timer);
    process.off("exit", kill);
    const cause = /^.*(?:FATAL|Error).*$/m.exec(said)?.[0] ?? said.slice(0, 500);
    // 13: Node had nothing left to wait for, and the parser's promise had not settled.
    return { hasHung: hasHung || code === 13, problem: `the process died: ${cause}` };
  });
  async function* notes(): AsyncGenerator<Note> {
    for await (const line of createInterface(child.stdout)) yield JSON.parse(line);
  }
  return { notes, ended, kill };
}

/** Counts the time for which the child's main thread computes or sleeps on one input. */
function watch(pid: number, progress: string, hangMs: number, hung: () => void): NodeJS.Timeout {
  let last = { place: "", cpuMs: 0, sleptMs: 0 };
  return setInterval(() => {
    const [at, index] = readProgress(progress);
    const stat = readText(`/proc/${pid}/task/${pid}/stat`);
    if (at < 0 || !stat) return;
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const cpuMs = (Number(fields[11]) + Number(fields[12])) * MS_PER_TICK;
    if (last.place !== `${at} ${index}`) last = { place: `${at} ${index}`, cpuMs, sleptMs: 0 };
    // It also sleeps while a starved thread of its pool reads a file, so sleep counts for less.
    else if (fields[0] === "S") last.sleptMs += POLL_MS / 10;
    if (cpuMs - last.cpuMs + last.sleptMs >= hangMs) hung();
  }, POLL_MS);
}
