/** What an executor asks of its host, and hears back. */
import type { Resources } from "./resources.ts";
import type { GpuUsage, Program, TaskSpec } from "./slot.ts";

export interface TaskRef {
  readonly framework: string;
  /** Chosen by the framework: any text of up to 255 bytes. */
  readonly task: string;
}

export interface ProcessSpec extends TaskRef {
  /** Tasks of one slot run one after another, with the same resources. */
  readonly slot: string;
  /** The Unix user whose task it is. */
  readonly user: string;
  /** The whole argument vector or, with `script`, the script's arguments. */
  readonly command: readonly string[];
  readonly script?: Uint8Array | undefined;
  /** The same object for every task of a slot. */
  readonly sharedEnv: Readonly<Record<string, string>>;
  /** Wins over `sharedEnv`. */
  readonly env: Readonly<Record<string, string>>;
  readonly resources: Resources;
  /** Positions among the agent's GPUs. */
  readonly gpus: readonly number[];
  /** Those of its slot. */
  readonly ports?: readonly number[] | undefined;
  /** Without one, the sandbox. */
  readonly cwd?: string | undefined;
  /** Relative to the working directory. Without one, the agent keeps the output. */
  readonly stdout?: string | undefined;
  readonly stderr?: string | undefined;
  /** Add to those files, as an earlier attempt has written to them. */
  readonly append: boolean;
  readonly stdin?: Program["stdin"];
  readonly umask?: Program["umask"];
  readonly limits?: Program["limits"];
  readonly image?: Program["image"];
  readonly send?: Program["send"];
  readonly collect?: Program["collect"];
  readonly mounts?: Program["mounts"];
  readonly attach?: Program["attach"];
  readonly ready?: TaskSpec["ready"];
  readonly addresses?: TaskSpec["addresses"];
  readonly volumes?: TaskSpec["volumes"];
  /** Its slot outlasts it, and so does its sandbox. */
  readonly isKept?: boolean | undefined;
  /** It needs a checkpoint folder, filled from `from` if that is set. `dump`: for the host's use. */
  readonly checkpoints?:
    | { readonly by: "signal" | "dump"; readonly from?: string | undefined }
    | undefined;
  /** What the layers of a host add for the launcher beneath them. */
  readonly prepared?: Prepared | undefined;
}

export interface Prepared {
  /** In place of one of its own. */
  readonly sandbox?: string;
  readonly checkpointDir?: string;
  readonly image?: UnpackedImage;
  /** Folders of the user's, whose contents are to be moved into the sandbox. */
  readonly sent?: readonly string[];
  /** Folders that the task's environment names. A container sees each at the same path. */
  readonly folders?: readonly string[];
}

export interface UnpackedImage {
  /** Never to be written to. */
  readonly rootDir: string;
  readonly env: Readonly<Record<string, string>>;
  readonly workingDir: string | undefined;
  /** Its own command, for a task that gives none. */
  readonly command: readonly string[];
}

/** How a task says that it has saved its checkpoint, and how a dumped one is reported. */
export const CHECKPOINTED = 75;

/** Why a task did not start on one agent. On another, it might. */
const FAILED_STARTS = [
  "not-found",
  "not-executable",
  "no-cwd",
  "no-output",
  "no-user",
  "no-image",
  "no-checkpoint",
  "no-files",
  "no-mount",
  "no-volume",
  "port-in-use",
  /** Out of descriptors, processes or memory, if only for a moment. */
  "agent-overloaded",
  "spawn-failed",
] as const;

export function isFailedStart(reason: string | undefined): boolean {
  return FAILED_STARTS.some((one) => one === reason);
}

export interface ProcessExit {
  /** `unknown`: the status could not be collected. */
  readonly reason:
    | "exit"
    | "signal"
    | (typeof FAILED_STARTS)[number]
    | "client-gone"
    | "out-of-memory"
    | "out-of-disk"
    | "files-not-kept"
    | "unknown";
  /** 128 + N after signal N; 127 when not found; 126 when not executable. */
  readonly exitCode?: number | undefined;
  readonly message?: string | undefined;
}

export interface ProcessUsage {
  /** Of the output that the agent keeps. */
  readonly stdoutBytes: number;
  readonly stderrBytes: number;
  /** Missing where the host cannot measure them. */
  readonly cpuMs?: number | undefined;
  readonly peakMemBytes?: number | undefined;
  readonly gpu?: GpuUsage | undefined;
  /** Why the files that it was to collect are not stored, if they are not. */
  readonly notKept?: string | undefined;
}
