/** Numbers, durations, sizes and resources as people type them. Bad ones throw `InputError`. */
import { isKeyName, type Quantities, type Resources, SCALE } from "../protocol/resources.ts";
import { InputError, quote, within } from "./errors.ts";

const SECOND_MS = 1000;
const MINUTE_MS = 60 * SECOND_MS;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;

const MAX_DURATION_DAYS = 3650;
/** In thousandths. Low enough that the sum over a cluster stays an exact integer. */
const MAX_AMOUNT = 2 ** 40 * SCALE;

const DECIMAL = String.raw`\d+(?:\.\d*)?|\.\d+`;
const NUMBER = new RegExp(`^[+-]?(?:${DECIMAL})(?:e[+-]?\\d+)?$`, "i");
const WITH_UNIT = new RegExp(`(${DECIMAL})\\s*([a-z]+)\\s*`, "gy");
const CLOCK = /^(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)$/;

function unitTable(rows: readonly (readonly [string, number])[]): ReadonlyMap<string, number> {
  return new Map(rows.flatMap(([names, size]) => names.split(" ").map((name) => [name, size])));
}

const MS_PER_UNIT = unitTable([
  ["ms", 1],
  ["s sec secs second seconds", SECOND_MS],
  ["m min mins minute minutes", MINUTE_MS],
  ["h hr hrs hour hours", HOUR_MS],
  ["d day days", DAY_MS],
]);

const MIB_PER_UNIT = unitTable([
  ["b", 2 ** -20],
  ["k kb ki kib", 2 ** -10],
  ["m mb mi mib", 1],
  ["g gb gi gib", 2 ** 10],
  ["t tb ti tib", 2 ** 20],
  ["p pb pi pib", 2 ** 30],
]);

export function parseNumber(text: string): number {
  const number = NUMBER.test(text.trim()) ? Number(text) : Number.NaN;
  if (!Number.isFinite(number)) {
    throw new InputError(`${quote(text)} is not a number; write one like 2 or 0.5`);
  }
  return number;
}

export function parseInteger(text: string, min: number, max: number): number {
  const number = NUMBER.test(text.trim()) ? Number(text) : Number.NaN;
  if (!Number.isInteger(number)) throw new InputError(`${quote(text)} is not a whole number`);
  if (number < min) throw new InputError(`must be at least ${min}, not ${number}`);
  if (number > max) throw new InputError(`must be at most ${max}, not ${number}`);
  return number;
}

/** The terms of `1h30m` or `2G`, each in the table's unit. None, if the text is anything else. */
function termsOf(text: string, units: ReadonlyMap<string, number>): number[] {
  const terms: number[] = [];
  let length = 0;
  for (const [whole, number, unit] of text.toLowerCase().matchAll(WITH_UNIT)) {
    const size = units.get(unit ?? "");
    if (size === undefined) return [];
    terms.push(Number(number) * size);
    length += whole.length;
  }
  return length === text.length ? terms : [];
}

/** Whether the text is a plain 0, the only number that needs no unit. */
function isBareZero(text: string, units: readonly [string, string]): boolean {
  if (text.startsWith("-")) throw new InputError(`${quote(text)} is negative`);
  if (!NUMBER.test(text)) return false;
  if (Number(text) === 0) return true;
  const examples = units.map((unit) => `${Number(text)}${unit}`).join(" or ");
  throw new InputError(`${quote(text)} has no unit; write, for example, ${examples}`);
}

/** Milliseconds, from `500ms`, `1h30m`, `01:30:00`, `2-00:00:00` or `0`. */
export function parseDuration(typed: string): number {
  const text = typed.trim();
  if (isBareZero(text, ["s", "m"])) return 0;
  const clock = CLOCK.exec(text);
  const spelled = clock ? `${clock[1] ?? 0}d${clock[2]}h${clock[3]}m${clock[4]}s` : text;
  const terms = termsOf(spelled, MS_PER_UNIT);
  if (terms.length === 0) {
    throw new InputError(
      `${quote(text)} is not a duration; write one like 90s, 1h30m, 01:30:00 or 2-00:00:00`,
    );
  }
  const ms = Math.round(terms.reduce((sum, term) => sum + term));
  if (ms > MAX_DURATION_DAYS * DAY_MS) {
    throw new InputError(`${quote(text)} is longer than the limit of ${MAX_DURATION_DAYS}d`);
  }
  return ms;
}

export function parsePositiveDuration(text: string): number {
  const ms = parseDuration(text);
  if (ms === 0) throw new InputError("must be longer than zero");
  return ms;
}

/** Thousandths of a MiB, as in `Resources`, from `512M`, `1.5GiB`, `2gb` or `0`. */
export function parseSize(typed: string): number {
  const text = typed.trim();
  if (isBareZero(text, ["M", "G"])) return 0;
  const [mib, extra] = termsOf(text, MIB_PER_UNIT);
  if (mib === undefined || extra !== undefined) {
    throw new InputError(`${quote(text)} is not a size; write one like 512M, 2G or 1.5GiB`);
  }
  return withinLimit(Math.round(mib * SCALE), text);
}

function withinLimit(amount: number, text: string): number {
  if (amount > MAX_AMOUNT) throw new InputError(`${quote(text)} is too large`);
  return amount;
}

/** Thousandths of the named resource, or zero: `mem` is a size. */
export function parseTotal(name: string, text: string): number {
  if (name === "mem") return parseSize(text);
  const quantity = parseNumber(text);
  if (quantity < 0) throw new InputError(`${quote(text)} is negative`);
  const amount = Math.round(quantity * SCALE);
  if (quantity > 0 && amount === 0) {
    throw new InputError(`${quote(text)} is below the smallest amount, ${1 / SCALE}`);
  }
  return withinLimit(amount, text);
}

/** The same for one task, whose GPUs are a part of one device, or whole ones. */
export function parseAmount(name: string, text: string): number {
  const amount = parseTotal(name, text);
  if (name === "gpus" && amount > SCALE - 1 && !Number.isInteger(parseNumber(text))) {
    throw new InputError(
      `${quote(text)} is neither a part of one GPU, like 0.5, nor a whole number`,
    );
  }
  return amount;
}

export function parsePositiveAmount(name: string, text: string): number {
  const amount = parseAmount(name, text);
  if (amount === 0) throw new InputError("must be more than zero");
  return amount;
}

/** Checks the name of a resource or an attribute. */
export function parseKeyName(text: string): string {
  if (isKeyName(text)) return text;
  throw new InputError(
    `${quote(text)} cannot be a name: start with a letter, and use at most 63 letters, digits or _ . / -`,
  );
}

/** Left alone, these would become new resources that no agent has. */
const BUILT_IN_RESOURCES = new Map([
  ["cpu", "cpus"],
  ["cpus", "cpus"],
  ["mem", "mem"],
  ["memory", "mem"],
  ["gpu", "gpus"],
  ["gpus", "gpus"],
]);

export function parseResourceName(text: string): string {
  return BUILT_IN_RESOURCES.get(text.toLowerCase()) ?? parseKeyName(text);
}

/** Splits `K=V` at its first `=`. */
export function parsePair(text: string, example: string): [key: string, value: string] {
  const at = text.indexOf("=");
  if (at < 1) throw new InputError(`${quote(text)} is not NAME=VALUE, as in ${example}`);
  return [text.slice(0, at).trim(), text.slice(at + 1)];
}

/** From `cpus=4,mem=8G`. Zeros are kept, since a limit of `gpus=0` means something. */
export function parseResourceList(text: string): Resources {
  const resources: Record<string, number> = {};
  for (const item of text.split(",")) {
    const [key, value] = parsePair(item, "cpus=4,mem=8G");
    const name = parseResourceName(key);
    if (name in resources) throw new InputError(`${name} is given twice`);
    resources[name] = within(name, () => parseTotal(name, value));
  }
  return resources;
}

/** For people, so rounded: `512M`, `1.5G`. */
export function formatSize(mib: number): string {
  if (mib === 0) return "0";
  const unit = ["P", "T", "G", "M"].find((name) => mib >= mibPer(name)) ?? "K";
  return `${Number((mib / mibPer(unit)).toFixed(2))}${unit}`;
}

function mibPer(unit: string): number {
  return MIB_PER_UNIT.get(unit.toLowerCase()) ?? 1;
}

export function formatQuantity(name: string, quantity: number): string {
  return name === "mem" ? formatSize(quantity) : String(quantity);
}

/** For people: `cpus=4,mem=8G`. */
export function formatResourceList(quantities: Quantities): string {
  return Object.entries(quantities)
    .map(([name, quantity]) => `${name}=${formatQuantity(name, quantity)}`)
    .join(",");
}

/** Exact, in the form that `parseAmount` reads. */
export function spellAmount(name: string, amount: number): string {
  return `${amount / SCALE}${name === "mem" ? "M" : ""}`;
}
