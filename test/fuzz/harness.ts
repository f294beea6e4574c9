/** Runs targets in a child process, which may then loop, stall or run out of memory. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { readText } from "../../src/host/processes.ts";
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
  readonly findings: Finding[];
}

export interface FuzzOptions extends Pick<Order, "module" | "names" | "seed" | "inputs"> {
  readonly hangMs?: number;
  onResult?(result: Result): void;
}

export async function fuzz(options: FuzzOptions): Promise<Result[]> {
  const { module, names, seed, inputs, hangMs = HANG_MS, onResult } = options;
  const { TARGETS } = await import(module);
  const results = names.map((name) => ({ name, accepted: 0, refused: 0, findings: [] }) as Result);
  const dir = mkdtempSync(join(tmpdir(), "allot-fuzz-"));
  const progress = join(dir, "progress");
  let [position, from] = [0, 0];
  const found = (kind: Finding["kind"], index: number, message: string): boolean => {
    const { name, findings } = results[position];
    const input = inputsOf(TARGETS[name], seed)(index);
    from = index + 1;
    return findings.push({ kind, index, message, input }) >= MAX_FINDINGS;
  };
  const count = (accepted: number, refused: number): void => {
    results[position].accepted += accepted;
    results[position].refused += refused;
  };
  const goOn = (): void => {
    onResult?.(results[position]);
    position++;
    from = 0;
  };
  try {
    while (position < names.length) {
      const first = position;
      const order = { module, names: names.slice(first), seed, inputs, from, progress };
      const child = startChild(order, dir, hangMs);
      let isGivenUp = false;
      for await (const note of child.notes()) {
        if (note.type === "done") {
          count(note.accepted, note.refused);
          goOn();
        } else isGivenUp = found("crash", note.index, note.message);
        if (isGivenUp) break;
      }
      if (isGivenUp) child.kill();
      const { hasHung, problem } = await child.ended;
      if (position === names.length) break;
      const [at, index, accepted, refused] = readProgress(progress);
      if (at < 0) throw new Error(`the fuzzer did not start: ${problem}`);
      if (first + at === position) count(accepted, refused);
      if (hasHung) isGivenUp ||= found("hang", index, `no answer within ${hangMs / 1000} s`);
      else isGivenUp ||= found("crash", index, problem);
      if (isGivenUp) goOn();
    }
    return results;
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

function readProgress(path: string): Float64Array {
  return new Float64Array(new Uint8Array(readFileSync(path)).buffer);
}

/** `dir` is its folder for temporary files. */
function startChild(order: Order, dir: string, hangMs: number) {
  writeFileSync(order.progress, Float64Array.of(-1, 0, 0, 0));
  const script = fileURLToPath(new URL("child.ts", import.meta.url));
  const flags = [`--max-old-space-size=${HEAP_MIB}`, "--import", "tsx"];
  const child = spawn(process.execPath, [...flags, script, JSON.stringify(order)], {
    cwd: dirname(script),
    env: { PATH: process.env.PATH, TMPDIR: process.env.TMPDIR, FUZZ_DIR: dir },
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
