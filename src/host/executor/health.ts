/** The probe of an executor's machine. It takes nothing from any job, so no job can make it fail. */
import { closeSync, openSync, rmSync, writeFileSync } from "node:fs";
import type { Input } from "../../actors/actor.ts";
import { codeOf } from "../../protocol/errors.ts";
import { isFailedStart, type ProcessSpec } from "../../protocol/process.ts";
import { NONE } from "../../protocol/resources.ts";
import { messageOf } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import { type Layout, layoutOf, PRIVATE_FILE } from "../folder/layout.ts";
import { ownUser } from "../launch/users.ts";
import { orUndefined } from "../system/errors.ts";

/** No framework's id holds a space. */
const FRAMEWORK = "health probe";
/** More than a task needs, so that a machine at its limit does not pass and fail in turn. */
const SPARE_DESCRIPTORS = 16;
const SPARE_BYTES = 64 * 1024;
const MAX_PROBE_MS = 10_000;

/** Answers `probe`: it looks for descriptors and room, and then starts a task of its own. */
export function withHealthProbe(inner: Host, { dir }: { readonly dir: string }): Host {
  let deliver: (input: Input) => void = () => {};
  let probes = 0;
  let timer: NodeJS.Timeout | undefined;

  function answer(problem: string | null): void {
    clearTimeout(timer);
    timer = undefined;
    probes += 1;
    deliver({ type: "probed", problem });
  }

  function probe(): void {
    const problem = findShortage(layoutOf(dir));
    if (problem !== undefined) return queueMicrotask(() => answer(problem));
    const process = emptyTask(`${probes}`);
    timer = setTimeout(() => {
      answer(`a task that does nothing took more than ${MAX_PROBE_MS / 1000} s`);
      inner.perform({
        type: "signal",
        signal: "SIGKILL",
        framework: FRAMEWORK,
        task: process.task,
      });
    }, MAX_PROBE_MS);
    inner.perform({ type: "spawn", process });
  }

  return {
    attach(to) {
      deliver = to;
      inner.attach((input) => {
        if (input.type !== "exited" || input.framework !== FRAMEWORK) return to(input);
        const { reason, message = reason } = input.exit;
        if (input.task === `${probes}`) answer(isFailedStart(reason) ? message : null);
      });
    },
    perform(effect) {
      if (effect.type !== "probe") inner.perform(effect);
      // One that is under way answers for both.
      else if (timer === undefined) probe();
    },
    close() {
      clearTimeout(timer);
      return inner.close();
    },
  };
}

function findShortage({ executors, logs, sandboxes }: Layout): string | undefined {
  const fds: number[] = [];
  try {
    while (fds.length < SPARE_DESCRIPTORS) fds.push(openSync("/dev/null", "r"));
  } catch (error) {
    return `its executor cannot open more files (${codeOf(error)}): see ulimit -n`;
  } finally {
    for (const fd of fds) closeSync(fd);
  }
  for (const folder of [executors, logs, sandboxes]) {
    const path = `${folder}/.probe`;
    try {
      writeFileSync(path, Buffer.alloc(SPARE_BYTES), { mode: PRIVATE_FILE });
    } catch (error) {
      return `it cannot write to ${folder}: ${messageOf(error).split(",")[0]}`;
    } finally {
      orUndefined(() => rmSync(path));
    }
  }
  return undefined;
}

function emptyTask(task: string): ProcessSpec {
  return {
    ...{ framework: FRAMEWORK, task, slot: FRAMEWORK, user: ownUser().name },
    ...{ sharedEnv: {}, env: {}, resources: NONE, gpus: [], append: false },
    command: ["/bin/sh", "-c", ":"],
  };
}
