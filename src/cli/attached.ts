/** This process's stdin, and perhaps its terminal, lent to a job's task. */
import { setImmediate } from "node:timers/promises";
import type { Attachment } from "../api/wire.ts";
import type { Api } from "../client/api.ts";
import type { LogEvent } from "../client/log-reader.ts";
import { InputPump } from "./input-pump.ts";
import { Terminal, terminalSize } from "./terminal.ts";

/** A piece of output this large means that the screen is far behind the task. */
const BACKLOG_BYTES = 256 << 10;
/** The task goes on printing until Ctrl-C has reached it. */
const SKIP_FOR_MS = 2000;
const SCREENFUL_BYTES = 8192;

export type InputKind = "none" | "stdin" | "terminal";

export function attachmentFor(kind: InputKind): Attachment {
  if (kind === "terminal") return { terminal: terminalSize() };
  return kind === "stdin" ? { stdin: true } : {};
}

interface Attached {
  readonly terminal: Terminal | undefined;
  /** Rejects if input cannot be sent, and otherwise never settles. */
  readonly failure: Promise<never>;
}

/** Until the task runs nothing is read, so Ctrl-C still cancels a job that waits. */
export function lendInput(api: Api, job: string, kind: InputKind, signal: AbortSignal): Attached {
  const never = new Promise<never>(() => {});
  if (kind === "none") return { terminal: undefined, failure: never };
  const pump = new InputPump(api, job);
  const terminal = kind === "terminal" ? new Terminal((size) => pump.resize(size)) : undefined;
  if (terminal) pump.resize(terminalSize());
  const open = () => {
    terminal?.take();
    return process.stdin.on("data", (keys: Buffer) => terminal?.hear(keys));
  };
  return { terminal, failure: pump.run(open, signal).then(() => never) };
}

/** A task can print far faster than a screen shows. As on any terminal, Ctrl-C drops the backlog. */
export async function* outputOf(
  api: Api,
  job: string,
  terminal?: Terminal,
): AsyncGenerator<LogEvent> {
  const isUnwanted = (event: LogEvent): boolean =>
    event.type === "output" &&
    event.bytes.length >= BACKLOG_BYTES &&
    process.stdout.isTTY &&
    performance.now() - (terminal?.interruptedAtMs ?? -Infinity) < SKIP_FOR_MS;
  for (let lastBytes: number | undefined; ; lastBytes = SCREENFUL_BYTES) {
    let isSkipping = false;
    for await (const event of api.logs(job, { follow: true, lastBytes })) {
      isSkipping = isUnwanted(event);
      if (isSkipping) break;
      yield event;
      // Writing to a terminal blocks, so while output is queued no key would be heard.
      if (terminal && event.type === "output") await setImmediate();
    }
    if (!isSkipping) return;
  }
}
