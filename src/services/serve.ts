import type { Logger } from "../runtime/log.ts";
import { asServiceError } from "./options.ts";
import type { Part } from "./part.ts";
import { STOP_SIGNAL } from "./stopping.ts";

/** Runs a part until it ends or a signal ends it. Signals that come while it starts are kept. */
export async function serve(
  start: () => Promise<Part>,
  log: Logger,
  onReady: () => void = () => {},
): Promise<void> {
  const starting = Promise.resolve().then(start);
  const handlers = (["SIGTERM", "SIGINT", "SIGHUP", STOP_SIGNAL] as const).map((signal) => {
    const handler = (): void => {
      log.info({ signal }, "stopping");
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
    log.info("stopped");
  } catch (error) {
    throw asServiceError(error);
  } finally {
    for (const remove of handlers) remove();
  }
}
