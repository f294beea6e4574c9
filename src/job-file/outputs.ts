/** Refuses a job in which one component's tasks would empty the files that another's write. */
import { posix } from "node:path";
import { append } from "../protocol/collections.ts";
import { type ComponentSpec, taskCount } from "../protocol/job-spec.ts";
import { InputError, quote } from "./errors.ts";

/** Past this many comparisons of indices for one file, they are taken to meet. */
const MAX_COMPARISONS = 10_000_000;

type Range = ComponentSpec["indices"][number];

interface Writer {
  readonly spec: ComponentSpec;
  readonly stream: "stdout" | "stderr";
}

/** Tasks of one component that share a file add to it, and so lose nothing. Slurm's are let be. */
export function checkOutputs(components: readonly ComponentSpec[], isApplication: boolean): void {
  const writers = new Map<string, Writer[]>();
  for (const spec of components.filter(({ slurm }) => !slurm)) {
    const [stdout, stderr] = [fileOf(spec, spec.stdout), fileOf(spec, spec.stderr)];
    if (stdout) append(writers, stdout, { spec, stream: "stdout" });
    if (stderr && stderr !== stdout) append(writers, stderr, { spec, stream: "stderr" });
  }
  for (const [file, all] of writers) {
    const lone = all.find(({ spec }) => !isApplication && taskCount(spec) === 1);
    const [one, other] = file.includes("{index}")
      ? (sharingAnIndex(all) ?? [])
      : [lone, all.find((writer) => writer !== lone)];
    if (!one || !other) continue;
    const problem = `this and the ${one.stream} of component ${quote(one.spec.name)} would overwrite each other`;
    const path = [other.spec.name, other.stream];
    throw new InputError(`${problem}: put {component} in the file's name`, path);
  }
}

/** Undefined if it is no file, or is in the task's own sandbox. */
function fileOf({ name, cwd, image }: ComponentSpec, path: string | undefined): string | undefined {
  const folder = image === undefined ? cwd : undefined;
  if (path === undefined || (folder === undefined && !path.startsWith("/"))) return undefined;
  const file = posix.resolve(folder ?? "/", path.replaceAll("{component}", name));
  return /^\/dev\/(?!shm\/)/.test(file) ? undefined : file;
}

function sharingAnIndex(writers: readonly Writer[]): [Writer, Writer] | undefined {
  const ranges = writers.flatMap((writer) =>
    writer.spec.indices.map((range) => ({ writer, range })),
  );
  let open: typeof ranges = [];
  const budget = { left: MAX_COMPARISONS };
  for (const next of ranges.sort((a, b) => a.range[0] - b.range[0])) {
    open = open.filter(({ range }) => range[1] >= next.range[0]);
    const rival = open.find(
      (one) => one.writer !== next.writer && meet(one.range, next.range, budget),
    );
    if (rival) return [rival.writer, next.writer];
    open.push(next);
  }
  return undefined;
}

/** The second starts no earlier than the first. */
function meet(
  [first, last, step]: Range,
  [from, to, by]: Range,
  budget: { left: number },
): boolean {
  // After `step` of its indices, the remainders repeat.
  const end = Math.min(last, to, from + (step - 1) * by);
  for (let index = from; index <= end; index += by) {
    if ((index - first) % step === 0 || --budget.left < 0) return true;
  }
  return false;
}
