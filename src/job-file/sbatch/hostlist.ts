/** Slurm's lists of hosts, such as `gpu[01-04,07],login`. */
import { InputError, quote } from "../errors.ts";

const MAX_HOSTS = 1_000_000;

/** In the order given, with any repeats. */
export function expandHosts(list: string): string[] {
  if (/[[\]]/.test(list.replace(/\[\d+(-\d+)?(,\d+(-\d+)?)*\]/g, ""))) throw notAList(list);
  const hosts: string[] = [];
  for (const [item] of list.matchAll(/(?:\[[^\]]*\]|[^,\s[])+/g)) {
    let names = [""];
    for (const [part] of item.matchAll(/\[[^\]]*\]|[^[]+/g)) {
      const room = (MAX_HOSTS - hosts.length) / names.length;
      const endings = part.startsWith("[") ? numbersIn(part.slice(1, -1), room, list) : [part];
      names = names.flatMap((name) => endings.map((ending) => name + ending));
    }
    for (const name of names) hosts.push(name);
  }
  return hosts;
}

function notAList(list: string): InputError {
  return new InputError(`${quote(list)} is not a list of hosts like node[01-04,07],login`);
}

function numbersIn(ranges: string, most: number, list: string): string[] {
  const numbers: string[] = [];
  for (const range of ranges.split(",")) {
    const [from = "", to = from] = range.split("-");
    const [first, last] = [Number(from), Number(to)];
    if (last < first || !Number.isSafeInteger(last)) throw notAList(list);
    if (numbers.length + last - first >= most) {
      throw new InputError(`${quote(list)} names more than ${MAX_HOSTS} hosts`);
    }
    for (let n = first; n <= last; n++) numbers.push(`${n}`.padStart(from.length, "0"));
  }
  return numbers;
}

/** `digits` is empty for a name that ends in no number. */
function partsOf(host: string): { prefix: string; digits: string } {
  const digits = /(?<!\d)\d{1,15}$/.exec(host)?.[0] ?? "";
  return { prefix: host.slice(0, host.length - digits.length), digits };
}

/** Keeps their order, so only neighbours are joined. */
export function compressHosts(hosts: readonly string[]): string {
  const groups: { prefix: string; ranges: [first: string, last: string][] }[] = [];
  for (const host of hosts) {
    const { prefix, digits } = partsOf(host);
    const group = groups.at(-1);
    const range = group?.prefix === prefix && digits ? group.ranges.at(-1) : undefined;
    if (!range) groups.push({ prefix, ranges: digits ? [[digits, digits]] : [] });
    else if (digits === `${Number(range[1]) + 1}`.padStart(range[0].length, "0")) range[1] = digits;
    else group?.ranges.push([digits, digits]);
  }
  const texts = groups.map(({ prefix, ranges }) => {
    const text = ranges
      .map(([first, last]) => (first === last ? first : `${first}-${last}`))
      .join();
    return /\D/.test(text) ? `${prefix}[${text}]` : prefix + text;
  });
  return texts.join();
}

/** For sorting: `node2` comes before `node10`. */
export function compareHosts(a: string, b: string): number {
  const [one, other] = [partsOf(a), partsOf(b)];
  if (one.prefix !== other.prefix) return one.prefix < other.prefix ? -1 : 1;
  return one.digits.length - other.digits.length || Number(one.digits) - Number(other.digits);
}
