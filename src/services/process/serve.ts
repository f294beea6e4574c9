import type { Logger } from "../../runtime/log.ts";
import type { Part } from "../parts/part.ts";
import { STOP_SIGNAL } from "../parts/stopping.ts";
import { asServiceError } from "../settings/options.ts";

/**
 * Runs a part until it ends or a signal ends it. A signal that comes while it starts is kept, and
 * cuts short any wait for other machines.
 */
export async function serve(
  start: (signalled: AbortSignal) => Promise<Part>,
  log: Logger,
  onReady: () => void = () => {},
): Promise<void> {
  const signalled = new AbortController();
  const starting = Promise.resolve(signalled.signal).then(start);
  const handlers = (["SIGTERM", "SIGINT", "SIGHUP", STOP_SIGNAL] as const).map((signal) => {
    const handler = (): void => {
      log.info({ signal }, "stopping");
      signalled.abort();
      // A failure is reported through `done`.
      starting
        .then((part) => (signal === STOP_SIGNAL ? part.stop() : part.close()))
        .catch(() => {});
    };
    process.on(signal, handler);
    return () => process.off(signal, handler);
  });
  try {
    const part = await starting;
    void part.ready.then(() => {
      log.info("started");
      onReady();
    });
    await part.done;
  } catch (error) {
    const isCutShort = signalled.signal.aborted && (error as Error).name === "AbortError";
    if (!isCutShort) throw asServiceError(error);
  } finally {
    for (const remove of handlers) remove();
  }
  log.info("stopped");
}
