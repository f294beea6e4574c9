/** This process's stdin, and perhaps its terminal, lent to a job's task. */
import { setImmediate } from "node:timers/promises";
import type { Attachment } from "../api/wire.ts";
import type { Api } from "../client/api.ts";
import { AllotError } from "../client/errors.ts";
import { InputPump, type WriteInput } from "../client/input-pump.ts";
import type { LogEvent } from "../client/log-reader.ts";
import { Terminal, terminalSize } from "./terminal.ts";

export type InputKind = "none" | "stdin" | "terminal";

export function attachmentFor(kind: InputKind): Attachment {
  if (kind === "terminal") return { terminal: terminalSize() };
  return kind === "stdin" ? { stdin: true } : {};
}

interface Attached {
  readonly terminal: Terminal | undefined;
  readonly pump?: InputPump;
  /** Rejects if input cannot be sent, and otherwise never settles. */
  readonly failure: Promise<never>;
}

/** Until the task runs nothing is read, so Ctrl-C still cancels a job that waits. */
export function lendInput(api: Api, job: string, kind: InputKind, signal: AbortSignal): Attached {
  const never = new Promise<never>(() => {});
  if (kind === "none") return { terminal: undefined, failure: never };
  const pump = new InputPump(writerTo(api, job), { replays: kind === "stdin" });
  const terminal = kind === "terminal" ? new Terminal((size) => pump.resize(size)) : undefined;
  if (terminal) {
    pump.resize(terminalSize());
    pump.noteShown(1, 0);
  }
  const open = () => {
    terminal?.take();
    return process.stdin;
  };
  return { terminal, pump, failure: pump.run(open, signal).then(() => never) };
}

/** A gateway of the first release refuses `shown`, and then the task is not slowed. */
function writerTo(api: Api, job: string): WriteInput {
  return (position, bytes, signal) =>
    api.writeInput(job, position, bytes, signal).catch((error: unknown) => {
      const isRefused = error instanceof AllotError && error.code === "invalid";
      if (!isRefused || position.shown === undefined) throw error;
      return api.writeInput(job, { ...position, shown: undefined }, bytes, signal);
    });
}

/** A terminal's task hears how much has been shown, and so cannot print far ahead of the screen. */
export async function* outputOf(
  api: Api,
  job: string,
  { terminal, pump }: Attached,
): AsyncGenerator<LogEvent> {
  for await (const event of api.logs(job, { follow: true })) {
    yield event;
    if (!terminal || event.type !== "output") continue;
    if (event.stream === "stdout") pump?.noteShown(event.attempt, event.bytes.length);
    // Writing to a terminal blocks, so while output is queued no key would be heard.
    await setImmediate();
  }
}
