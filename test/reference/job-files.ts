/** docs/reference/job-files.md, from the schema that editors get. */
import { Command } from "commander";
import { addJobFlags, typedJobFlags } from "../../src/cli/grammar/job-flags.ts";
import { ONLY_INSIDE, ONLY_OUTSIDE } from "../../src/job-file/application.ts";
import { isJobKey } from "../../src/job-file/keys.ts";
import { jobFileSchema } from "../../src/job-file/schema.ts";
import { block, code, codes, prose, table, title } from "./markdown.ts";

interface Schema {
  readonly description?: string;
  readonly type?: string;
  readonly enum?: string[];
  readonly anyOf?: Schema[];
  readonly properties?: Record<string, Schema>;
  readonly propertyNames?: Schema;
}

export const EXAMPLE = `name: report
components:
  simulate:
    command: ./simulate --seed $ALLOT_TASK_INDEX
    array: 1-100
    mem: 2G
    timeLimit: 30m
  summarize:
    command: [python3, summarize.py]
    after: simulate`;

const INTRODUCTION = `This page lists every key of a job file, which is written in YAML or JSON. [Jobs](../jobs.md) explains how to use one.

A _job_ has one or more _components_. A component is a command, which runs as one or more _tasks_. This job has two
components:

${block("yaml", EXAMPLE)}

A job of one component may leave out \`components\`, and put that component's keys at its top.`;

const VALUES = `## Values

| Kind | Examples | Rule |
| --- | --- | --- |
| Duration | \`500ms\`, \`90s\`, \`1h30m\`, \`2d\`, \`01:30:00\`, \`2-00:00:00\` | It needs a unit, unless it is 0 |
| Size | \`512M\`, \`2G\`, \`1.5GiB\` | It needs a unit, which is a power of 1024 |
| Time | \`2h\`, \`22:00\`, \`2030-01-31T22:00\` | It is read in your machine's time zone |

A value means the text as you typed it, so \`env: {N: 010}\` sets \`N\` to \`010\`. A key may be in any letter case, or in
kebab-case. A key with no value is left out. A file is in UTF-8, or in UTF-16 with a byte-order mark.`;

/** The guide that explains a key. */
const GUIDES = {
  applications: "type service calls",
  containers: "image",
  files: "send collect mounts",
  gpus: "gpus gpuType",
  interactive: "interactive onPreempt",
  isolation: "mem",
  moving: "slurm",
  schedules: "notify",
  secrets: "secrets",
  services: "shared ready update volumes route",
  sharing: "role exclusive",
};

const KINDS = {
  string: "text",
  number: "number",
  integer: "number",
  boolean: "true or false",
  array: "list",
  object: "map",
};

const FLAGS = typedJobFlags(
  Object.fromEntries(addJobFlags(new Command()).options.map((flag) => [flag.attributeName(), ""])),
);

const formsOf = (schema: Schema): Schema[] => schema.anyOf?.flatMap(formsOf) ?? [schema];

function kindsOf(schema: Schema): string {
  const kinds = formsOf(schema).flatMap((form) => form.enum?.map(code) ?? KINDS[form.type]);
  return [...new Set(kinds)].join(", ");
}

function rowsOf(key: string, schema: Schema): string[][] {
  if (!schema.description) throw new Error(`the schema does not describe ${key}`);
  const [page] = Object.entries(GUIDES).find(([, keys]) => keys.split(" ").includes(key)) ?? [];
  const flag = FLAGS.find((each) => each.key === key)?.flag;
  const names = schema.propertyNames?.enum;
  const meaning = [
    prose(schema.description),
    names && `Its keys are ${codes(names)}`,
    page && `See [the guide](../${page}.md)`,
  ];
  const inner = Object.assign({}, ...formsOf(schema).map(({ properties }) => properties));
  return [
    [code(key), kindsOf(schema), flag ? code(flag) : "", meaning.filter(Boolean).join(". ")],
    ...Object.keys(inner).flatMap((name) => rowsOf(`${key}.${name}`, inner[name])),
  ];
}

export function drawJobFiles(): string[] {
  const { properties } = jobFileSchema() as Schema;
  const keys = (belongs: (key: string) => boolean) =>
    table(
      ["Key", "Value", "Flag", "Meaning"],
      Object.keys(properties)
        .filter(belongs)
        .flatMap((key) => rowsOf(key, properties[key])),
    );
  const ofJob = (key: string) => isJobKey(key) || key === "$schema";
  const ofApplication = (key: string) => ONLY_INSIDE.some((each) => each === key);
  return [
    title("Job files", "src/job-file/schema.ts"),
    INTRODUCTION,
    "## Keys of the whole job",
    keys(ofJob),
    "## Keys of a component",
    keys((key) => !ofJob(key) && !ofApplication(key)),
    "## Keys of an application",
    "A job with a `type` is an [application](../applications.md). Only its components may have these keys.",
    keys(ofApplication),
    `An application may not have ${codes(Object.keys(ONLY_OUTSIDE))}, \`interactive\`, \`mem: all\` or \`onPreempt: checkpoint\`.
A service may not have \`retries\`, or be named in an \`after\`. A cycle or an unknown name in \`calls\` or \`after\` is refused.`,
    VALUES,
  ];
}
