/** The entry point of a detached service: `service.js KIND NAME DIR`. Its output goes to its log. */
import { createLogger, type Logger, messageOf } from "../../runtime/log.ts";
import type { Report } from "../local/launch.ts";
import { logFile, readAgentFile, requireCluster } from "../state/folder.ts";
import { trimLog } from "../state/log-file.ts";
import type { RunningService } from "../wiring/running-service.ts";
import { serve } from "./serve.ts";

const TRIM_LOGS_MS = 2000;

const [kind = "", name = "", dir = "", agentId = "", generation = ""] = process.argv.slice(2);

async function start(log: Logger, signalled: AbortSignal): Promise<RunningService> {
  if (kind === "embedded" || kind === "agent") {
    await (await import("../../host/isolation/obtain-cgroup.ts")).obtainCgroup();
  }
  if (kind === "embedded") {
    const { startEmbedded } = await import("../local/embedded.ts");
    const { done, close } = await startEmbedded({ dir }, log);
    // Its tasks cannot outlive it, so every signal requeues them.
    return { done, close, stop: close, ready: Promise.resolve() };
  }
  const services = await import("./over-nats.ts");
  const context = { dir, name, log, signalled };
  switch (kind) {
    case "master": {
      const { settings } = requireCluster(dir);
      const own = (first: number): number =>
        first && first + Number(name.replace("master-", "")) - 1;
      const mesosPort = settings.mesosPort && own(settings.mesosPort);
      return services.masterOverNats(context, { ...settings, mesosPort, port: own(settings.port) });
    }
    case "framework":
      return services.frameworkOverNats(context);
    case "agent":
      return services.agentOverNats(context, readAgentFile(dir, name));
    case "executor":
      return services.executorOverNats(context, agentId, Number(generation));
    default:
      throw new Error(`there is no service "${kind}"`);
  }
}

/** Whoever started this process may have stopped listening. */
function report(message: Report): Promise<unknown> {
  return new Promise((sent) => {
    if (!process.connected || !process.send) return sent(undefined);
    process.send(message, undefined, {}, sent);
  });
}

const log = createLogger(`${kind} ${name}`);
const logs = [
  logFile(dir, kind, name),
  ...(kind === "master" ? [logFile(dir, "nats", "nats")] : []),
];
setInterval(() => logs.forEach(trimLog), TRIM_LOGS_MS).unref();

try {
  await serve(
    dir,
    (signalled) => start(log, signalled),
    log,
    () => void report({ ready: true }),
  );
  process.exit(0);
} catch (error) {
  log.error({ problem: messageOf(error) }, "failed");
  await report({ error: messageOf(error) });
  process.exit(1);
}
