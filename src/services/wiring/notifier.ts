/** Runs the admin's command for each notification. Every master does, and they share the work. */
import { spawn } from "node:child_process";
import { Wakeup } from "../../gateway/cluster/wakeup.ts";
import { address, BATCH } from "../../protocol/address.ts";
import {
  type Delivery,
  MAX_NOTIFYING,
  NOTIFY_TIMEOUT_MS,
  type Report,
} from "../../protocol/notifications.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import { createRequester } from "../../runtime/requests.ts";
import { newInstance } from "../state/folder.ts";

const POLL_MS = 500;
const ANSWER_TIMEOUT_MS = 10_000;
/** Of a command's error output, the end goes into the log. */
const MAX_COMPLAINT_CHARS = 1000;

/** Returns a function that stops it. What is cut short then is delivered again later. */
export function startNotifier(bus: Bus, command: string, log: Logger): () => void {
  const requester = createRequester(bus, address("gateway", "notifier", newInstance()));
  const stop = new AbortController();
  const { signal } = stop;
  const reports: Report[] = [];
  const wakeup = new Wakeup();
  let running = 0;

  async function deliver({ id, failures, event, job }: Delivery): Promise<void> {
    running += 1;
    const input = `${JSON.stringify({ event, job })}\n`;
    const problem = await runCommand(command, input, NOTIFY_TIMEOUT_MS, signal).catch(messageOf);
    if (problem !== undefined)
      log.warn({ job: job.id, event, problem }, "the notify command failed");
    running -= 1;
    reports.push({ id, failures, isDelivered: problem === undefined });
    wakeup.wake();
  }

  async function poll(): Promise<void> {
    while (!signal.aborted) {
      const sent = [...reports];
      const limit = MAX_NOTIFYING - running;
      const request = { type: "takeNotifications", reports: sent, limit } as const;
      const answer = await requester.request(BATCH, request, {
        timeoutMs: ANSWER_TIMEOUT_MS,
        signal,
      });
      if ("result" in answer && !signal.aborted) {
        reports.splice(0, sent.length);
        for (const delivery of answer.result) void deliver(delivery);
        if (reports.length > 0) continue;
      }
      const timer = setTimeout(wakeup.wake, POLL_MS);
      await wakeup.wait(signal).finally(() => clearTimeout(timer));
    }
  }

  poll().catch((err) => signal.aborted || log.error({ err }, "the notifier has failed"));
  return () => {
    stop.abort();
    requester.close();
  };
}

/**
 * Resolves with what went wrong, if anything. The shell sees only the admin's own text: all that a
 * user wrote is in `input`.
 */
export function runCommand(
  command: string,
  input: string,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    // In a group of its own, so that all of a pipeline can be killed.
    const child = spawn(command, {
      shell: true,
      detached: true,
      stdio: ["pipe", "ignore", "pipe"],
    });
    let complaint = "";
    let isCutShort = false;
    const cutShort = (): void => {
      isCutShort = true;
      try {
        process.kill(-(child.pid as number), "SIGKILL");
      } catch {
        // It has just ended.
      }
    };
    const timer = setTimeout(cutShort, timeoutMs);
    signal.addEventListener("abort", cutShort);
    const release = (): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", cutShort);
      child.stderr?.destroy();
    };
    child.on("error", (error) => {
      release();
      reject(error);
    });
    // Not `close`: a mailer may leave a process behind that keeps the pipe open.
    child.on("exit", (code, killedBy) =>
      setImmediate(() => {
        release();
        const how = isCutShort ? "took too long" : `ended with ${code ?? killedBy}`;
        resolve(code === 0 ? undefined : `${how}: ${complaint.trim()}`);
      }),
    );
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      complaint = (complaint + text).slice(-MAX_COMPLAINT_CHARS);
    });
    // A command need not read its input.
    child.stdin.on("error", () => {}).end(input);
  });
}
