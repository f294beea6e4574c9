import { type DestinationStream, pino, destination as pinoDestination } from "pino";

interface LogMethod {
  (fields: Readonly<Record<string, unknown>>, message: string): void;
  (message: string): void;
}

export interface Logger {
  readonly debug: LogMethod;
  readonly info: LogMethod;
  readonly warn: LogMethod;
  readonly error: LogMethod;
  child(fields: Readonly<Record<string, unknown>>): Logger;
}

/** Lines that a full disk would not take are kept up to this size, and dropped beyond it. */
const MAX_UNWRITTEN_BYTES = 1 << 20;

/** JSON lines to a path (appended to), a descriptor or a stream; by default to standard error. */
export function createLogger(
  name: string,
  destination: string | number | DestinationStream = 2,
): Logger {
  return pino(
    { name, base: { pid: process.pid }, formatters: { level: (level) => ({ level }) } },
    typeof destination === "object" ? destination : openDestination(destination),
  );
}

function openDestination(dest: string | number): DestinationStream {
  // Synchronous, so that the last lines before a crash are not lost.
  const stream = pinoDestination({ dest, sync: true, mode: 0o600, maxLength: MAX_UNWRITTEN_BYTES });
  // A service must outlive a log that cannot be written.
  stream.on("error", () => {});
  return stream;
}

export const silentLogger: Logger = {
  debug() {},
  info() {},
  warn() {},
  error() {},
  child: () => silentLogger,
};

const WARNING_INTERVAL_MS = 5000;

/** For trouble that may come in floods: one line in a while, counting those left out before it. */
export function throttledWarning(
  log: Logger,
  message: string,
): (fields: Readonly<Record<string, unknown>>) => void {
  let quietUntilMs = 0;
  let suppressed = 0;
  return (fields) => {
    const nowMs = performance.now();
    if (nowMs < quietUntilMs) {
      suppressed++;
      return;
    }
    log.warn(suppressed > 0 ? { ...fields, suppressed } : fields, message);
    quietUntilMs = nowMs + WARNING_INTERVAL_MS;
    suppressed = 0;
  };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
