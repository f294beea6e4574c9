/** Has the folder's nats-server read its files again, whoever started it. */
import { readdirSync, readFileSync, statSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { unlessItThrows } from "../../protocol/errors.ts";
import type { Logger } from "../../runtime/log.ts";
import { askServer, connectSystem, serversOf } from "../trust/system.ts";

const READ_BY_NATS = ["nats.conf", "ca.pem", "cert.pem", "cert.key"];
const RELOAD_MS = 3000;
/** It checks the login of each. */
const RELOAD_MS_PER_CONNECTION = 2;
const POLL_MS = 50;

interface ServerState {
  readonly config_load_time: string;
  readonly connections: number;
}

/** The process that was started with this folder's nats.conf. */
function findNatsProcess(dir: string): number | undefined {
  const own = statSync(join(dir, "nats.conf"));
  const readsIt = (pid: string): boolean => {
    const [program = "", ...args] = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
    if (basename(program) !== "nats-server") return false;
    return args.some((arg) => {
      const path = arg.replace(/^--?c(onfig)?=/, "");
      const base = isAbsolute(path) ? "root" : "cwd";
      const file = statSync(`/proc/${pid}/${base}/${path}`, { throwIfNoEntry: false });
      return file?.ino === own.ino && file.dev === own.dev;
    });
  };
  const pid = readdirSync("/proc").find(
    (name) => /^\d+$/.test(name) && unlessItThrows(() => readsIt(name)),
  );
  return pid === undefined ? undefined : Number(pid);
}

/**
 * Does nothing if the server has read them since they last changed, and throws if it will not. By
 * a signal, as nats-server 2.9 takes no request for this. A reload also checks every login again.
 */
export async function reloadNats(dir: string, log: Logger): Promise<void> {
  const system = await connectSystem(dir, log, serversOf(dir).own);
  const changedAt = Math.max(
    ...READ_BY_NATS.map(
      (name) => statSync(join(dir, name), { throwIfNoEntry: false })?.mtimeMs ?? 0,
    ),
  );
  const ask = () => askServer<ServerState>(system, system.info?.server_id ?? "", "VARZ");
  const hasRead = (state: ServerState): boolean =>
    Date.parse(state.config_load_time) >= Math.floor(changedAt);
  try {
    const before = await ask();
    if (hasRead(before)) return;
    const pid = findNatsProcess(dir);
    if (pid === undefined) {
      throw new Error(
        "its master cannot find or signal the process of nats-server: send that SIGHUP",
      );
    }
    process.kill(pid, "SIGHUP");
    const endMs = performance.now() + RELOAD_MS + before.connections * RELOAD_MS_PER_CONNECTION;
    while (performance.now() < endMs) {
      await sleep(POLL_MS);
      // It may not answer while it reloads.
      if (hasRead(await ask().catch(() => before))) return;
    }
    throw new Error(
      "its nats-server has not reloaded nats.conf: restart it. One that was set up by allot 0.1.0 " +
        "needs that once",
    );
  } finally {
    await system.close();
  }
}
