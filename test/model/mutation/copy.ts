/** An instrumented copy of the project in a temporary folder, and processes that search in it. */
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import {
  cpSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { instrument, type Mutant } from "./find.ts";
import type { Outcome, Trial } from "./worker.ts";

const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
const PURE_LAYERS = ["protocol", "statecharts", "allocator", "actors", "frameworks"];

export function readPureLayers(): Map<string, string> {
  const paths = PURE_LAYERS.flatMap((layer) =>
    readdirSync(join(ROOT, "src", layer), { recursive: true }).map(
      (name) => `src/${layer}/${name}`,
    ),
  );
  const sources = paths.filter((path) => path.endsWith(".ts")).sort();
  return new Map(sources.map((path) => [path, readFileSync(join(ROOT, path), "utf8")]));
}

/** Returns the path of the worker in the copy, which is removed when this process ends. */
export function makeCopy(): { mutants: Mutant[]; worker: string } {
  const { mutants, changed } = instrument(readPureLayers());
  const folder = mkdtempSync(join(tmpdir(), "allot-mutants-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  for (const part of ["src", "test", "package.json", "tsconfig.json"])
    cpSync(join(ROOT, part), join(folder, part), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  for (const [path, text] of changed) writeFileSync(join(folder, path), text);
  return { mutants, worker: join(folder, "test/model/mutation/worker.ts") };
}

export class Searchers {
  readonly #all: ChildProcess[];
  readonly #idle: ChildProcess[] = [];
  readonly #waiting: ((child: ChildProcess) => void)[] = [];
  readonly scenarios: Promise<string[]>;

  constructor(worker: string, count: number) {
    this.#all = Array.from({ length: count }, () => fork(worker));
    process.on("exit", () => this.stop());
    for (const child of this.#all)
      child.on("exit", (code) => child.killed || process.exit(code || 1));
    this.scenarios = Promise.race(this.#all.map((child) => this.#hear<string[]>(child)));
  }

  async search(trial: Trial): Promise<Outcome> {
    const child =
      this.#idle.pop() ?? (await new Promise<ChildProcess>((take) => this.#waiting.push(take)));
    child.send(trial);
    return this.#hear(child);
  }

  stop(): void {
    for (const child of this.#all) child.kill();
  }

  async #hear<Message>(child: ChildProcess): Promise<Message> {
    const [message] = await once(child, "message");
    if (this.#waiting.length > 0) this.#waiting.shift()(child);
    else this.#idle.push(child);
    return message;
  }
}
