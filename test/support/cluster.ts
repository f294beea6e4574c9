/** Isolated clusters, started and driven through the built binary as a user would. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { natsServerBinary } from "./nats-binary.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

const COMMAND_TIMEOUT_MS = 120_000;

/** The path of `allot`, built once for each run of the tests. */
export function allotBin(): string {
  const folder = process.env.ALLOT_TEST_BUILD;
  if (!folder) throw new Error("test/support/global-setup.ts has not run");
  const dist = join(folder, "dist");
  if (!existsSync(dist)) {
    const own = join(folder, `dist-${process.pid}`);
    execFileSync(process.execPath, [join(ROOT, "scripts/build.mjs"), own, "--no-types"]);
    try {
      renameSync(own, dist);
    } catch (error) {
      // Another test file was quicker.
      if (!existsSync(dist)) throw error;
    }
  }
  return join(dist, "allot.js");
}

export interface RunOptions {
  input?: string | Uint8Array;
  /** Added to the environment; undefined removes a variable. */
  env?: Record<string, string | undefined>;
  cwd?: string;
}

export interface Outcome {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
  stdoutBytes: Buffer;
}

export interface Running {
  child: ChildProcess;
  /** What it has printed so far. */
  stdout(): string;
  stderr(): string;
  done: Promise<Outcome>;
}

/** A private folder and environment, with or without a cluster in it. */
export class TestCluster {
  readonly root = mkdtempSync(join(tmpdir(), "allot-test-"));
  /** ALLOT_DIR. */
  dir = join(this.root, "state");
  /** Where commands run, and so their tasks. */
  readonly cwd = join(this.root, "cwd");
  readonly env: Record<string, string | undefined> = {
    PATH: `${process.env.PATH}${delimiter}${dirname(natsServerBinary())}`,
    LANG: "C.UTF-8",
    HOME: join(this.root, "home"),
    TMPDIR: join(this.root, "tmp"),
    ALLOT_DIR: this.dir,
  };
  /** The `allot.js` that commands run, if not this checkout's. */
  bin: string | undefined;
  readonly #children = new Set<ChildProcess>();

  constructor() {
    chmodSync(this.root, 0o755);
    for (const name of ["cwd", "home", "tmp"]) mkdirSync(join(this.root, name));
  }

  /** In place of its own, such as one from `allot init`. */
  useFolder(dir: string): void {
    this.dir = this.env.ALLOT_DIR = dir;
  }

  /** One for each master. */
  get urls(): string[] {
    return JSON.parse(readFileSync(join(this.dir, "cluster.json"), "utf8")).urls;
  }

  get url(): string {
    return this.urls[0];
  }

  get token(): string {
    return readFileSync(join(this.dir, "token"), "utf8").trim();
  }

  /** Starts `allot ARGS` and leaves its streams to the caller. */
  spawn(args: string[], { env, cwd = this.cwd }: RunOptions = {}) {
    // A service lasts until `close`. In a session of its own, it gets CPU time as under `up`.
    const isService = args[1] === "start";
    const child = spawn(process.execPath, [this.bin ?? allotBin(), ...args], {
      cwd,
      env: { ...this.env, ...env },
      detached: isService,
      timeout: isService ? undefined : COMMAND_TIMEOUT_MS,
      killSignal: "SIGKILL",
    });
    this.#children.add(child);
    child.on("exit", () => this.#children.delete(child));
    return child;
  }

  /** Starts `allot ARGS` and collects what it prints. */
  start(args: string[], options: RunOptions = {}): Running {
    const child = this.spawn(args, options);
    const out: Buffer[] = [];
    const err: Buffer[] = [];
    child.stdout.on("data", (chunk) => out.push(chunk));
    child.stderr.on("data", (chunk) => err.push(chunk));
    // A command may exit without reading its input.
    child.stdin.on("error", () => {}).end(options.input);
    const stdout = () => Buffer.concat(out).toString();
    const stderr = () => Buffer.concat(err).toString();
    const done = new Promise<Outcome>((resolve, reject) => {
      child.on("error", reject).on("close", (code, signal) => {
        const stdoutBytes = Buffer.concat(out);
        resolve({ code, signal, stdout: stdout(), stderr: stderr(), stdoutBytes });
      });
    });
    return { child, stdout, stderr, done };
  }

  /** Runs `allot ARGS` to its end, whatever its exit code. */
  run(args: string[], options?: RunOptions): Promise<Outcome> {
    return this.start(args, options).done;
  }

  /** Runs `allot ARGS`, which must succeed, and returns its stdout, trimmed. */
  async ok(args: string[], options?: RunOptions): Promise<string> {
    const { code, signal, stdout, stderr } = await this.run(args, options);
    if (code !== 0) throw new Error(`allot ${args.join(" ")}: exit ${code ?? signal}\n${stderr}`);
    return stdout.trim();
  }

  /** Runs `allot ARGS --json`, which must succeed. */
  async json(args: string[], options?: RunOptions) {
    const end = args.includes("--") ? args.indexOf("--") : args.length;
    return JSON.parse(await this.ok(args.toSpliced(end, 0, "--json"), options));
  }

  /** Live processes whose arguments, environment or directory name this folder: services and tasks. */
  survivors(): { pid: number; command: string }[] {
    return readdirSync("/proc")
      .filter((name) => /^\d+$/.test(name))
      .flatMap((pid) => {
        try {
          const command = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
          const environment = readFileSync(`/proc/${pid}/environ`, "utf8");
          const marks = `${command} ${environment} ${readlinkSync(`/proc/${pid}/cwd`)}/`;
          return marks.includes(`${this.root}/`) ? [{ pid: Number(pid), command }] : [];
        } catch {
          return [];
        }
      });
  }

  /** The end of every service's log, to explain a failure. */
  logs(lines = 25): string {
    const folder = join(this.dir, "logs");
    if (!existsSync(folder)) return "";
    return readdirSync(folder)
      .map((name) => {
        const tail = readFileSync(join(folder, name), "utf8").split("\n").slice(-lines);
        return `--- ${name}\n${tail.join("\n")}`;
      })
      .join("\n");
  }

  /** Stops whatever runs from this folder, and removes it. */
  async close(): Promise<void> {
    try {
      if (existsSync(join(this.dir, "cluster.json"))) await this.run(["down"]);
    } finally {
      for (const child of this.#children) child.kill("SIGKILL");
      for (const { pid } of this.survivors()) {
        try {
          process.kill(pid, "SIGKILL");
        } catch {
          // It ended meanwhile.
        }
      }
      rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
    }
  }
}

export interface ClusterFlags {
  bus?: "nats" | "embedded";
  agents?: number;
  cpus?: number;
  mem?: string;
  masters?: number;
  /** More arguments for `allot up`. */
  flags?: string[];
}

async function bringUp(cluster: TestCluster, options: ClusterFlags): Promise<TestCluster> {
  const { bus = "nats", flags = [], ...valued } = { cpus: 2, mem: "4G", ...options };
  const args = Object.entries(valued).flatMap(([name, value]) => [`--${name}`, String(value)]);
  await cluster.ok(["up", ...args, ...flags, ...(bus === "embedded" ? ["--embedded"] : [])]);
  const chosen = JSON.parse(readFileSync(join(cluster.dir, "cluster.json"), "utf8")).bus;
  if (chosen !== bus) throw new Error("These tests need nats-server on PATH");
  return cluster;
}

/** For `beforeAll`: the caller closes it in `afterAll`. */
export async function startTestCluster(options: ClusterFlags = {}): Promise<TestCluster> {
  const cluster = new TestCluster();
  try {
    return await bringUp(cluster, options);
  } catch (error) {
    await cluster.close();
    throw error;
  }
}

/** Within a test: a folder with no cluster yet, closed when the test ends. */
export function folderForTest(): TestCluster {
  const cluster = new TestCluster();
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(cluster.logs());
    await cluster.close();
  }, COMMAND_TIMEOUT_MS);
  return cluster;
}

/** Within a test: a running cluster, closed when the test ends. */
export function clusterForTest(options: ClusterFlags = {}): Promise<TestCluster> {
  return bringUp(folderForTest(), options);
}
