/** This process's stdin, and perhaps its terminal, lent to a job's task. */
import type { Api } from "../client/api.ts";
import type { Attachment } from "../client/wire.ts";
import { InputPump } from "./input-pump.ts";
import { Terminal, terminalSize } from "./terminal.ts";

export type InputKind = "none" | "stdin" | "terminal";

export function attachmentFor(kind: InputKind): Attachment {
  if (kind === "terminal") return { terminal: terminalSize() };
  return kind === "stdin" ? { stdin: true } : {};
}

export interface Attached {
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
    return process.stdin;
  };
  return { terminal, failure: pump.run(open, signal).then(() => never) };
}
