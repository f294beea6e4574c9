import type { ProcessSpec } from "../../protocol/process.ts";
import type { Launch } from "../launch/launcher.ts";

export type Size = NonNullable<NonNullable<ProcessSpec["stdin"]>["terminal"]>;

/** Carries a client's input to a task. The kernel's buffer is its only queue. */
export interface Channel {
  /** Called once, with the launch as it would be without input. */
  connect(launch: Launch): Launch;
  /** Returns how many bytes it took, which is none while it is full. */
  write(bytes: Uint8Array): number;
  /** Marks the end of input. Returns false if there is no room for that yet. */
  end(): boolean;
  resize(size: Size): void;
  /** Of a terminal: stops taking its output, so that the task blocks. */
  setPaused?(isPaused: boolean): void;
  /** Of a terminal with a log: keeps the task within a window of what its client has shown. */
  pace?(shownBytes: number | undefined): void;
  /** Hangs up, having kept all that the task has printed. Safe to repeat. */
  close(): void;
}
