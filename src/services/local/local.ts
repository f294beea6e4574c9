/** The local cluster: services that run in the background, from one folder. */
import { resolve } from "node:path";
import {
  asServiceError,
  type DownResult,
  type LocalProcess,
  type UpOptions,
  type UpResult,
} from "../settings/options.ts";
import { runningServices, toLocalProcess } from "../state/processes.ts";

function fail(error: unknown): never {
  throw asServiceError(error);
}

/** Starts what is missing, and resolves once a task can run. A failure leaves nothing started. */
export async function up(dir: string, options: UpOptions): Promise<UpResult> {
  return (await import("./up.ts")).up(resolve(dir), options).catch(fail);
}

/** Requeues running tasks, stops every service of the folder, and keeps the state. */
export async function down(dir: string): Promise<DownResult> {
  return (await import("./down.ts")).down(resolve(dir)).catch(fail);
}

export function localProcesses(dir: string): LocalProcess[] {
  return runningServices(dir).map(toLocalProcess);
}
