/** The values of `ports` and `ready`. */
import type { ComponentSpec } from "../protocol/job-spec.ts";
import { toVariable } from "../protocol/slot.ts";
import { InputError, quote, within } from "./errors.ts";
import { parseInteger, parsePositiveDuration } from "./units.ts";
import { isMapping, readFilledText, readText, readWords, wrongShape } from "./values.ts";

const MAX_PORTS = 100;
const MAX_PORT = 65_535;
const MAX_URL_PATH_CHARS = 2048;
const KINDS = ["tcp", "http", "command"];
const MIN_EVERY_MS = 100;

type Ports = NonNullable<ComponentSpec["ports"]>;
type Ready = NonNullable<ComponentSpec["ready"]>;

/** A map from names to numbers, or a list of `NAME` and `NAME=N`. Null, or 0, is assigned. */
export function readPorts(value: unknown): Ports {
  const ports: Ports = {};
  const pairs = portPairs(value);
  if (pairs.length > MAX_PORTS) throw new InputError(`a task may have at most ${MAX_PORTS}`);
  for (const [name, typed] of pairs) {
    if (!/^[A-Za-z][\w-]{0,62}$/.test(name)) {
      const example = /^\d+$/.test(name) ? `http=${name}` : "http";
      throw new InputError(`${quote(name)} cannot name a port; write a word, as in ${example}`);
    }
    const text = within(name, () => readText(typed ?? ""));
    const number = within(name, () => parseInteger(text || "0", 0, MAX_PORT)) || null;
    for (const [other, its] of Object.entries(ports)) {
      if (toVariable(other) === toVariable(name)) {
        throw new InputError(`${other} and ${name} would both be ALLOT_PORT_${toVariable(name)}`);
      }
      if (number !== null && its === number) {
        throw new InputError(`${other} and ${name} cannot both be port ${number}`);
      }
    }
    ports[name] = number;
  }
  return ports;
}

function portPairs(value: unknown): [string, unknown][] {
  if (isMapping(value)) return Object.entries(value);
  if (Array.isArray(value)) return value.flatMap(portPairs);
  return readWords(value).map((word) => {
    const [name = "", number] = word.split(/=(.*)/s);
    return [name.trim(), number];
  });
}

export function readReady(value: unknown, readCommand: (value: unknown) => string[]): Ready {
  if (!isMapping(value)) throw wrongShape("{tcp: PORT}, {http: PORT, path} or {command}", value);
  const given = new Map<string, unknown>();
  for (const [typed, item] of Object.entries(value)) {
    const key = typed.toLowerCase().replace(/[-_ ]/g, "");
    if (![...KINDS, "path", "every", "restartafter"].includes(key)) {
      throw new InputError(
        "unknown key; there are tcp, http, path, command, every and restartAfter",
        [typed],
      );
    }
    if (given.has(key)) throw new InputError(`${key} is given twice`, [typed]);
    if (item !== null && item !== undefined) given.set(key, item);
  }
  const [kind, second] = [...given.keys()].filter((key) => KINDS.includes(key));
  if (kind === undefined || second !== undefined) {
    throw new InputError("needs exactly one of tcp, http and command");
  }
  if (given.has("path") && kind !== "http") throw new InputError("is only for http", ["path"]);
  const pace = readPace(given.get("every"), given.get("restartafter"));
  if (kind === "command")
    return { command: within(kind, () => readCommand(given.get(kind))), ...pace };
  const port = within(kind, () => readPort(given.get(kind)));
  if (kind === "tcp") return { tcp: port, ...pace };
  return { http: port, path: within("path", () => readUrlPath(given.get("path") ?? "/")), ...pace };
}

function readPace(
  every: unknown,
  restartAfter: unknown,
): Pick<Ready, "everyMs" | "restartAfterMs"> {
  const read = (key: string, value: unknown): number =>
    within(key, () => parsePositiveDuration(readText(value)));
  const pace = {
    ...(every !== undefined && { everyMs: read("every", every) }),
    ...(restartAfter !== undefined && { restartAfterMs: read("restartAfter", restartAfter) }),
  };
  if ((pace.everyMs ?? Infinity) >= MIN_EVERY_MS) return pace;
  throw new InputError(`must be at least ${MIN_EVERY_MS}ms`, ["every"]);
}

function readPort(value: unknown): string | number {
  const text = readText(value).trim();
  return /^[-+\d]/.test(text) ? parseInteger(text, 1, MAX_PORT) : text;
}

function readUrlPath(value: unknown): string {
  const path = readFilledText(value, MAX_URL_PATH_CHARS);
  if (/^\/[!-~]*$/.test(path)) return path;
  throw new InputError("must start with /, and have spaces and other such characters %-escaped");
}
