import type { ProcessExit, ProcessSpec } from "../protocol/process.ts";

/** What a simulated task does. */
export interface Conduct {
  /** How long it runs if it is left alone. */
  readonly runMs: number;
  /** How it then ends; by default with code 0. */
  readonly exit?: ProcessExit;
  /** How long it outlives SIGTERM: by default not at all, and Infinity to ignore it. */
  readonly termMs?: number;
  /** How long other processes of its session outlive the first. */
  readonly lingerMs?: number;
  /**
   * How long it takes to save a checkpoint, from which a later attempt runs only the rest. Without
   * this, SIGUSR1 kills it and a dump fails.
   */
  readonly saveMs?: number;
  /** What going on from a checkpoint adds to the rest. */
  readonly restoreMs?: number;
  /** The memory that it grows to, in the units of `resources.mem`. Only a borrower's is watched. */
  readonly usedMem?: number;
  /** How long after its start a readiness check passes: by default at once. */
  readonly readyMs?: number;
  /** How long after its start that check fails for good: by default never. */
  readonly unreadyMs?: number;
}

/** No process is free, and an endless stream of instant ones would stop the clock. */
const SHORTEST_RUN_MS = 1;

/** Knows `true`, `false`, `exit CODE` and `sleep SECONDS`. Any other program is not found. */
export function conductOfCommand({ command }: ProcessSpec): Conduct {
  const [program = "", argument] = command;
  const exitsWith = (exitCode: number): Conduct => ({
    runMs: SHORTEST_RUN_MS,
    exit: { reason: "exit", exitCode },
  });
  switch (program.slice(program.lastIndexOf("/") + 1)) {
    case "true":
      return exitsWith(0);
    case "false":
      return exitsWith(1);
    case "exit":
      return exitsWith(Number(argument ?? 0));
    case "sleep": {
      const seconds = argument === "infinity" ? Number.POSITIVE_INFINITY : Number(argument);
      if (!(seconds >= 0)) return exitsWith(1);
      return { runMs: Math.max(SHORTEST_RUN_MS, Math.round(seconds * 1000)) };
    }
    default:
      return {
        runMs: 0,
        exit: { reason: "not-found", exitCode: 127, message: `${program}: no such program` },
      };
  }
}
