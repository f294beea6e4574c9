/** Starts services as detached processes, which say over a channel that they are ready, or why not. */
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { ServiceError } from "../settings/options.ts";
import { type BusAccess, logFile } from "../state/folder.ts";
import { trimLog } from "../state/log-file.ts";
import { register, type Service } from "../state/processes.ts";

/**
 * A small young generation keeps a service that has been busy about 10 MB smaller. A master of
 * 50,000 agents would spend a third of its time collecting it.
 */
export function nodeFlags(kind: Service["kind"]): string[] {
  return [`--max-semi-space-size=${kind === "master" ? 32 : 4}`];
}

const INHERITED = /^(PATH|HOME|USER|LANG|TZ|TMPDIR|NODE_OPTIONS|CUDA_VISIBLE_DEVICES|ALLOT_\w+)$/;
const SECRET = /^ALLOT_(TOKEN|NATS_\w+)$/;

export type Report = { readonly ready: true } | { readonly error: string };

export interface Launched {
  readonly service: Service;
  /** Never rejects, and stays pending unless the service fails or exits. */
  readonly failure: Promise<ServiceError>;
  readonly ready: Promise<void>;
  /** Lets this process exit while the service lives on. */
  release(): void;
}

/** Loading extra certificates triples Node's start time, so only services that may need them do. */
export function serviceEnvironment(access: BusAccess | undefined): NodeJS.ProcessEnv {
  const usesTls =
    access?.secret === undefined && access?.servers.some((server) => server.startsWith("tls:"));
  return Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) =>
        (INHERITED.test(name) && !SECRET.test(name)) || (usesTls && name === "NODE_EXTRA_CA_CERTS"),
    ),
  );
}

export function serviceCommand(dir: string, kind: Service["kind"], name: string): string[] {
  const entry = fileURLToPath(new URL("./service.js", import.meta.url));
  return [process.execPath, ...nodeFlags(kind), entry, kind, name, dir];
}

function watch(child: ChildProcess, service: Service, log: string): Launched {
  const label = service.name.startsWith(service.kind)
    ? service.name
    : `${service.kind} ${service.name}`;
  const failure = new Promise<ServiceError>((resolve) => {
    const fail = (problem: string): void =>
      resolve(new ServiceError("failed", `${label} could not start: ${problem}`));
    child.on("message", (report: Report) => {
      if ("error" in report) fail(report.error);
    });
    child.on("error", (error) => fail(error.message));
    child.on("close", (code, signal) => fail(`it ended with ${signal ?? code}. See ${log}`));
  });
  const ready = new Promise<void>((resolve) => {
    child.on("message", (report: Report) => {
      if ("ready" in report) resolve();
    });
  });
  const release = (): void => {
    if (child.connected) child.disconnect();
    child.unref();
  };
  return { service, failure, ready, release };
}

export function launch(
  dir: string,
  { kind, name }: Pick<Service, "kind" | "name">,
  env: NodeJS.ProcessEnv,
  [program = "", ...args]: readonly string[] = serviceCommand(dir, kind, name),
): Launched {
  const log = logFile(dir, kind, name);
  trimLog(log);
  const output = openSync(log, "a", 0o600);
  try {
    const child = spawn(program, args, {
      // The paths in a nats.conf from `init` are relative.
      cwd: kind === "nats" ? dir : "/",
      env,
      detached: true,
      stdio: ["ignore", output, output, kind === "nats" ? "ignore" : "ipc"],
    });
    return watch(child, register(dir, kind, name, child.pid ?? 0), log);
  } finally {
    closeSync(output);
  }
}
