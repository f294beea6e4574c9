/** Finds out whether containers and dumps work here, by trying them. */
import { mkdirSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Input } from "../../actors/actor.ts";
import { CHECKPOINTED, type ProcessSpec } from "../../protocol/process.ts";
import { messageOf, silentLogger } from "../../runtime/log.ts";
import { createExecutorHost, type ExecutorHost } from "../executor/executor-host.ts";
import { layoutOf, logPath, nameOfTask } from "../folder/layout.ts";
import { ownUser } from "../launch/users.ts";
import { readText } from "../system/processes.ts";
import { type Obstacles, withoutContainers } from "./obstacles.ts";
import type { Tools } from "./tools.ts";

const STEP_TIMEOUT_MS = 20_000;
const POLL_MS = 2;
const PROVEN = 42;

/** It ends by itself, in case this process does not live to end it. */
const WAITER = `trap 'exit ${PROVEN}' USR1; echo up; sleep 60 & wait`;

export async function probe(tools: Tools): Promise<Obstacles> {
  let trial: Trial | undefined;
  let runs = false;
  try {
    trial = new Trial(tools);
    trial.spawn("first");
    await trial.untilUp("first");
    runs = true;
    if (!tools.criu) return { containers: null, dumps: "CRIU is not installed" };
    trial.host.perform({ type: "dump", ...refOf("first") });
    await trial.untilExit("first", CHECKPOINTED);
    trial.spawn("restored");
    trial.host.perform({ type: "signal", signal: "SIGUSR1", ...refOf("restored") });
    await trial.untilExit("restored", PROVEN);
    return { containers: null, dumps: null };
  } catch (error) {
    const problem = messageOf(error);
    return runs ? { containers: null, dumps: problem } : withoutContainers(problem);
  } finally {
    await trial?.close();
  }
}

function refOf(task: string) {
  return { framework: "probe", task };
}

class Trial {
  readonly host: ExecutorHost;
  readonly #dir = mkdtempSync(join(tmpdir(), "allot-probe-"));
  readonly #inputs: Input[] = [];
  readonly #tasks: string[] = [];
  #problem = "";

  constructor(tools: Tools) {
    mkdirSync(join(this.#dir, "dump"), 0o700);
    const onDumpFailed = (problem: string): void => {
      this.#problem = problem;
    };
    const quiet = { dir: this.#dir, generation: 1, log: silentLogger };
    this.host = createExecutorHost({ ...quiet, koffi: false, tools, onDumpFailed });
    this.host.attach((input) => this.#inputs.push(input));
  }

  /** The machine's own root serves as the image. */
  spawn(task: string): void {
    const folders = statSync("/usr").dev === statSync("/").dev ? [] : ["/usr"];
    const image = { rootDir: "/", env: {}, workingDir: undefined, command: [] };
    const process: ProcessSpec = {
      ...refOf(task),
      slot: task,
      user: ownUser().name,
      command: ["/bin/sh", "-c", WAITER],
      sharedEnv: {},
      env: {},
      resources: {},
      gpus: [],
      append: false,
      image: "probe",
      checkpoints: { by: "dump" },
      prepared: { image, folders, checkpointDir: join(this.#dir, "dump") },
    };
    this.#tasks.push(task);
    this.host.perform({ type: "spawn", process });
  }

  async untilUp(task: string): Promise<void> {
    const log = logPath(layoutOf(this.#dir), nameOfTask(refOf(task)), "stdout");
    await until(() => readText(log) || this.#heard("exited", task));
    if (this.#heard("exited", task)) await this.untilExit(task, PROVEN);
  }

  async untilExit(task: string, expected: number): Promise<void> {
    await until(() => this.#heard("gone", task) ?? this.#heard("dumpFailed", task));
    const exit = this.#heard("exited", task)?.exit;
    if (exit === undefined) throw new Error(this.#problem);
    if (exit.exitCode === expected) return;
    throw new Error(exit.message ?? `a trial container exited with ${exit.exitCode}`);
  }

  async close(): Promise<void> {
    for (const task of this.#tasks)
      this.host.perform({ type: "signal", signal: "SIGKILL", ...refOf(task) });
    await until(() => this.#tasks.every((task) => this.#heard("gone", task))).catch(() => {});
    await this.host.close();
    rmSync(this.#dir, { recursive: true, force: true, maxRetries: 3 });
  }

  #heard<Type extends Input["type"]>(type: Type, task: string) {
    return this.#inputs.find(
      (input): input is Input & { type: Type } =>
        input.type === type && "task" in input && input.task === task,
    );
  }
}

async function until(condition: () => unknown): Promise<void> {
  const untilMs = performance.now() + STEP_TIMEOUT_MS;
  while (!condition()) {
    if (performance.now() > untilMs)
      throw new Error(`a trial took over ${STEP_TIMEOUT_MS / 1000} s`);
    await sleep(POLL_MS);
  }
}
