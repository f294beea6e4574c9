import { unlessItThrows } from "../../protocol/errors.ts";
import type { Logger } from "../../runtime/log.ts";
import { asServiceError } from "../settings/options.ts";
import { markEnding } from "../state/processes.ts";
import type { RunningService } from "../wiring/running-service.ts";
import { STOP_SIGNAL } from "../wiring/stopping.ts";
import { compileSooner } from "./compile-sooner.ts";

/**
 * Runs a service until it ends or a signal ends it. A signal that comes while it starts is kept, and
 * cuts short any wait for other machines.
 */
export async function serve(
  dir: string,
  start: (signalled: AbortSignal) => Promise<RunningService>,
  log: Logger,
  onReady: () => void = () => {},
): Promise<void> {
  const signalled = new AbortController();
  const starting = Promise.resolve(signalled.signal).then(start);
  let unmark: (() => void) | undefined;
  const handlers = (["SIGTERM", "SIGINT", "SIGHUP", STOP_SIGNAL] as const).map((signal) => {
    const handler = (): void => {
      // A full disk must not keep it from ending.
      unmark ??= unlessItThrows(() => markEnding(dir));
      log.info({ signal }, "stopping");
      signalled.abort();
      // A failure is reported through `done`.
      starting
        .then((service) => (signal === STOP_SIGNAL ? service.stop() : service.close()))
        .catch(() => {});
    };
    process.on(signal, handler);
    return () => process.off(signal, handler);
  });
  try {
    const service = await starting;
    void service.ready.then(() => {
      log.info("started");
      onReady();
      compileSooner();
    });
    await service.done;
  } catch (error) {
    const isCutShort = signalled.signal.aborted && (error as Error).name === "AbortError";
    if (!isCutShort) throw asServiceError(error);
  } finally {
    for (const remove of handlers) remove();
    unmark?.();
  }
  log.info("stopped");
}
