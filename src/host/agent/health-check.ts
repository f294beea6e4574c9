/** Runs the admin's own check of an agent's machine, as the agent starts and then each minute. */
import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import type { Input } from "../../actors/actor.ts";
import { NOT_YET_CHECKED } from "../../protocol/census.ts";
import { formatDuration } from "../../protocol/time.ts";
import type { Host } from "../../runtime/ports.ts";
import { orUndefined } from "../system/errors.ts";

const TIMING = { everyMs: 60_000, timeoutMs: 30_000 };
/** Of its output, the start is searched for a line. */
const MAX_OUTPUT_CHARS = 4096;
const MAX_LINE_CHARS = 500;

interface CheckOptions {
  /** A line for `sh`. */
  readonly command: string;
  /** The agent's. */
  readonly name: string;
  readonly timing?: typeof TIMING;
}

/** For an agent's host. The agent takes no work until the first check has passed. */
export function withHealthCheck(inner: Host, options: CheckOptions): Host {
  const { timing = TIMING } = options;
  const closing = new AbortController();
  const { signal } = closing;
  let deliver: (input: Input) => void = () => {};
  let isChecking = false;

  async function keepChecking(): Promise<void> {
    isChecking = true;
    deliver({ type: "checked", problem: NOT_YET_CHECKED });
    while (!signal.aborted) {
      const next = sleep(timing.everyMs, undefined, { signal, ref: false }).catch(() => {});
      const problem = await check(options, timing.timeoutMs, signal);
      if (!signal.aborted) deliver({ type: "checked", problem });
      await next;
    }
  }

  return {
    attach(to) {
      deliver = to;
      inner.attach(to);
    },
    perform(effect) {
      // An agent's first effect comes before it registers.
      if (!isChecking) void keepChecking();
      inner.perform(effect);
    },
    close() {
      closing.abort();
      return inner.close();
    },
  };
}

/** Resolves with what is wrong, or null. It never waits for a process that cannot be killed. */
function check(
  { command, name }: CheckOptions,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<string | null> {
  return new Promise<string | null>((resolve) => {
    // One pipe keeps its two streams in order, and a group of its own lets all of it be killed.
    const child = spawn("/bin/sh", ["-c", 'exec /bin/sh -c "$0" 2>&1', command], {
      detached: true,
      env: { ...process.env, ALLOT_AGENT: name },
      stdio: ["ignore", "pipe", "ignore"],
    });
    let output = "";
    const finish = (problem: string | null): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", cutShort);
      child.stdout?.destroy();
      resolve(problem);
    };
    const cutShort = (): void => {
      orUndefined(() => process.kill(-(child.pid as number), "SIGKILL"));
      finish(`its health check took more than ${formatDuration(timeoutMs)}`);
    };
    const timer = setTimeout(cutShort, timeoutMs);
    signal.addEventListener("abort", cutShort);
    child.on("error", (error) => finish(cannotStart(error)));
    child.stdout?.setEncoding("utf8").on("data", (text: string) => {
      output += text.slice(0, MAX_OUTPUT_CHARS - output.length);
    });
    // Not `close`: it may have left a process behind that keeps the pipe open.
    child.on("exit", (code, killedBy) =>
      setImmediate(() => {
        const line = output.trim().split(/\r?\n/, 1)[0]?.slice(0, MAX_LINE_CHARS);
        finish(code === 0 ? null : line || `its health check ended with ${code ?? killedBy}`);
      }),
    );
  }).catch(cannotStart);
}

function cannotStart(error: Error): string {
  return `its health check could not start: ${error.message}`;
}
