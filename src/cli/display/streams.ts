/** Results go to stdout, and everything else to stderr. */
import type { WriteStream } from "node:tty";

// Each write hears of its own failure; unheard, the same error would end the process with a stack.
process.stdout.on("error", () => {});
process.stderr.on("error", () => {});

const READER_GONE = new Set(["EPIPE", "ECONNRESET", "ERR_STREAM_DESTROYED", "EIO"]);

/** Resolves once the data is taken, with false if the reader has gone, as `head` does. */
export function write(stream: NodeJS.WriteStream, data: string | Uint8Array): Promise<boolean> {
  return new Promise((resolve, reject) => {
    stream.write(data, (error?: NodeJS.ErrnoException | null) => {
      if (!error || READER_GONE.has(error.code ?? "")) resolve(!error);
      else reject(new Error(`cannot write the output: ${error.message}`));
    });
  });
}

export async function flush(): Promise<void> {
  await Promise.allSettled([write(process.stdout, ""), write(process.stderr, "")]);
}

/** Controls, line separators, and the marks that reorder the text around them. */
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;
const SHORT_ESCAPES: Readonly<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function escapeChar(char: string): string {
  return SHORT_ESCAPES[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** A user's text, on one line and unable to steer a terminal. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, escapeChar);
}

export async function printLines(...lines: string[]): Promise<void> {
  await write(process.stdout, lines.map((line) => `${printable(line)}\n`).join(""));
}

export function toJson(value: unknown): string {
  const json = JSON.stringify(value, null, 2);
  return json.replace(UNPRINTABLE, (char) => (char === "\n" ? char : escapeChar(char)));
}

export async function printJson(value: unknown): Promise<void> {
  await write(process.stdout, `${toJson(value)}\n`);
}

let isRaw = false;

/** A terminal in raw mode needs its carriage returns spelled out. */
export function setRawNotices(value: boolean): void {
  isRaw = value;
}

/** An error, a warning or news, on stderr. */
export function notice(message: string, isMidLine = false): void {
  const end = isRaw && process.stderr.isTTY ? "\r\n" : "\n";
  const lines = message.split("\n").map(printable).join(`${end}       `);
  process.stderr.write(`${isMidLine ? end : ""}allot: ${lines}${end}`);
}

export function isTerminal(stream: WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 } as const;
export type Style = keyof typeof STYLES;

export function paint(stream: WriteStream, style: Style | undefined, text: string): string {
  if (style === undefined || !isTerminal(stream) || process.env.NO_COLOR) return text;
  return `\x1b[${STYLES[style]}m${text}\x1b[0m`;
}
