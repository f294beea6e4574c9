import type { RoleSettings } from "../../api/wire.ts";
import { InputError } from "../../job-file/errors.ts";
import {
  formatResourceList,
  formatSize,
  parseDuration,
  parseNumber,
  parsePositiveAmount,
  parsePositiveDuration,
  parseResourceList,
  spellAmount,
} from "../../job-file/units.ts";
import { formatDuration } from "../../protocol/time.ts";
import type { Role, RoleDefaults } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { usedOf } from "../display/usage.ts";
import { type CommonFlags, readFlag } from "../flags.ts";

function setting<Value>(
  title: string,
  read: (role: RoleDefaults) => Value | null,
  format: (value: Value) => string,
): Column<RoleDefaults> {
  const cell = (role: RoleDefaults) => {
    const value = read(role);
    return value === null ? null : format(value);
  };
  return { title, cell, optional: true };
}

const WEIGHT: Column<RoleDefaults> = { title: "WEIGHT", cell: (role) => role.weight };

const SETTING_COLUMNS: readonly Column<RoleDefaults>[] = [
  setting("GUARANTEE", (role) => role.guarantee, formatResourceList),
  setting("LIMIT", (role) => role.limit, formatResourceList),
  setting("RECLAIM-AFTER", (role) => role.reclaimAfterMs, formatDuration),
  setting("DEFAULT-MEM", (role) => role.defaultMem, formatSize),
  setting("DEFAULT-TIME", (role) => role.defaultTimeLimitMs, formatDuration),
  setting("MAX-TIME", (role) => role.maxTimeLimitMs, formatDuration),
];

const ROLE_COLUMNS: readonly Column<Role>[] = [
  { title: "NAME", cell: (role) => role.name, shrinks: true },
  WEIGHT,
  { title: "SHARE", cell: (role) => `${Math.round(role.dominantShare * 100)}%` },
  { title: "RECENT", cell: ({ recentShare = 0 }) => `${Math.round(recentShare * 100)}%` },
  { title: "USED", cell: usedOf, shrinks: true },
  { title: "WAITING", cell: (role) => role.waiting },
  ...SETTING_COLUMNS,
];

type DefaultFlags = CommonFlags & { readonly default?: true };

function printDefaults(defaults: RoleDefaults, { json }: CommonFlags): Promise<void> {
  if (json) return printJson(defaults);
  return printList([defaults], [WEIGHT, ...SETTING_COLUMNS], { none: "" });
}

export async function listRoles(_: string[], flags: DefaultFlags): Promise<void> {
  if (flags.default)
    return printDefaults(await (await connect(flags)).people.roleDefaults(), flags);
  const roles = await (await connect(flags)).listRoles();
  const none = "no roles yet; one exists from its first use";
  await printList(roles, ROLE_COLUMNS, { json: flags.json, none });
}

type RoleFlags = DefaultFlags & { readonly [Name in keyof RoleSettings]?: string };

export async function setRole([name]: string[], flags: RoleFlags): Promise<void> {
  if ((name === undefined) === (flags.default === undefined))
    throw new InputError("name one role, or give --default for every role");
  const change = readChange(flags);
  if (Object.values(change).every((value) => value === undefined)) {
    throw new InputError("nothing to change: give a setting, such as --weight 2");
  }
  const api = await connect(flags);
  if (name === undefined) {
    const { defaults, warnings } = await api.people.setRoleDefaults(change);
    warnOf(warnings);
    return printDefaults(defaults, flags);
  }
  const { role, warnings } = await api.setRole(name, change);
  warnOf(warnings);
  await (flags.json ? printJson(role) : printList([role], ROLE_COLUMNS, { none: "" }));
}

export async function removeRole([name = ""]: string[], flags: CommonFlags): Promise<void> {
  const removed = await (await connect(flags)).people.removeRole(name);
  warnOf(removed.warnings);
  await (flags.json ? printJson(removed) : printLines(`role ${name} is removed`));
}

function warnOf(warnings: readonly string[]): void {
  for (const warning of warnings) notice(`warning: ${warning}`);
}

/** Values are checked here, where the flag is known, and travel as typed. */
function readChange(flags: RoleFlags): RoleSettings {
  const orNone =
    <Value>(read: (text: string) => Value) =>
    (text: string) =>
      text.toLowerCase() === "none" ? null : read(text);
  const checked = (check: (text: string) => unknown) =>
    orNone((text) => {
      check(text);
      return text;
    });
  const resources = orNone((text) => {
    const amounts = Object.entries(parseResourceList(text));
    return Object.fromEntries(amounts.map(([name, amount]) => [name, spellAmount(name, amount)]));
  });
  const size = checked((text) => parsePositiveAmount("mem", text));
  const timeLimit = checked(parsePositiveDuration);
  return {
    weight: readFlag("--weight", flags.weight, orNone(readWeight)),
    guarantee: readFlag("--guarantee", flags.guarantee, resources),
    limit: readFlag("--limit", flags.limit, resources),
    reclaimAfter: readFlag("--reclaim-after", flags.reclaimAfter, checked(parseDuration)),
    defaultMem: readFlag("--default-mem", flags.defaultMem, size),
    defaultTimeLimit: readFlag("--default-time-limit", flags.defaultTimeLimit, timeLimit),
    maxTimeLimit: readFlag("--max-time-limit", flags.maxTimeLimit, timeLimit),
  };
}

function readWeight(text: string): number {
  const weight = parseNumber(text);
  if (weight <= 0) throw new InputError("must be more than zero");
  return weight;
}
