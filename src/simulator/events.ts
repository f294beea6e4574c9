import type { Effect, Input } from "../actors/actor.ts";
import type { Address } from "../protocol/address.ts";
import type { Frame } from "../protocol/frame.ts";
import type { ProcessExit, ProcessSpec } from "../protocol/process.ts";
import type { Signalling } from "../protocol/signals.ts";
import type { Agenda } from "./agenda.ts";
import type { Random } from "./random.ts";

/** One start of one task, as its machine saw it. */
export interface Run {
  readonly machine: string;
  readonly process: ProcessSpec;
  readonly startedAtMs: number;
  /** When its first process ended, and how. */
  exitedAtMs: number | null;
  exit: ProcessExit | null;
  /** When nothing was left of it. */
  goneAtMs: number | null;
  /** What reached it before its first process ended, if it was not left alone. */
  disturbedBy: "signal" | "executor-death" | "shortage" | null;
  frozen: boolean;
  /** When it was frozen and thawed, in turn. */
  pausesMs?: number[];
  /** Its user's signals, which every simulated task handles. */
  signals?: (Signalling & { readonly atMs: number })[];
}

/** What an observer of the world sees. `name` is that of a process. */
export type WorldEvent =
  | {
      readonly type: "stepped";
      readonly name: string;
      readonly inputs: readonly Input[];
      readonly effects: readonly Effect[];
    }
  /** The frame has left its process: what had to be stored first is stored. */
  | { readonly type: "sent"; readonly name: string; readonly to: Address; readonly frame: Frame }
  /** They are in the journal for good, by themselves or within a snapshot. */
  | { readonly type: "stored"; readonly disk: string; readonly records: readonly Uint8Array[] }
  /** The process is about to read this from the journal. */
  | {
      readonly type: "opened";
      readonly name: string;
      readonly disk: string;
      readonly input: Extract<Input, { type: "opened" }>;
    }
  | { readonly type: "exited"; readonly name: string; readonly error: string | undefined }
  | { readonly type: "runStarted" | "runGone"; readonly run: Run }
  | { readonly type: "fault"; readonly kind: string; readonly detail: string };

/** What the parts of one world share. */
export interface Surroundings {
  readonly agenda: Agenda;
  readonly random: Random;
  emit(event: WorldEvent): void;
}
