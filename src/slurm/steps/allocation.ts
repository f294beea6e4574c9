/** The nodes of a running job, as srun sees them: one for each of its tasks. */
import type { Place } from "../../api/steps.ts";
import { hasEnded } from "../../api/wire.ts";
import type { Api } from "../../client/api.ts";
import { AllotError } from "../../client/errors.ts";
import { Step } from "../../client/step.ts";
import { expandHosts } from "../../job-file/sbatch/hostlist.ts";
import type { Directives } from "../../job-file/sbatch/table.ts";
import type { Job } from "../../protocol/views.ts";

export type Variables = Readonly<Record<string, string | undefined>>;

/** Which tasks of which job. Of a gang, it is all of them, whatever the index. */
export interface JobTasks {
  readonly job: string;
  readonly component?: string | undefined;
  readonly index?: number | undefined;
}

export interface Node {
  readonly name: string;
  readonly place: Place;
  readonly cpus: number;
  /** None until `withGpus` has asked. */
  readonly gpus: number;
  /** How many of Slurm's tasks the job has planned for it. */
  readonly tasks: number;
}

export interface Allocation {
  readonly job: Job;
  readonly nodes: readonly Node[];
  /** Slurm's variables of the job. */
  readonly variables: Variables;
}

const isSlurms = (name: string): boolean => name.startsWith("SLURM_");

/** Undefined outside a job. `isOwn`: this process has that job's variables. */
export async function findJob(
  api: Api,
  directives: Directives,
  env: Variables,
): Promise<(JobTasks & { isOwn: boolean }) | undefined> {
  const id = directives.get("jobid")?.value || env.SLURM_JOBID;
  const number = (text?: string): number | undefined => (text ? Number(text) : undefined);
  if (!id) {
    const { ALLOT_JOB_ID: job, ALLOT_COMPONENT: component, ALLOT_TASK_INDEX: index } = env;
    return job ? { job, component, index: number(index), isOwn: true } : undefined;
  }
  if (id === (env.SLURM_JOB_ID ?? env.SLURM_JOBID) && env.SLURM_JOB_NODELIST) {
    return {
      job: env.SLURM_ARRAY_JOB_ID ?? id,
      index: number(env.SLURM_ARRAY_TASK_ID),
      isOwn: true,
    };
  }
  try {
    for await (const { job, array, tasks } of api.listQueue({ jobs: [id] })) {
      return {
        job: job.id,
        index: array && (tasks[0]?.index ?? array.pending[0]?.[0]),
        isOwn: false,
      };
    }
  } catch (error) {
    if (!(error instanceof AllotError) || !["invalid", "not-found"].includes(error.code))
      throw error;
  }
  throw new Error(`Unable to confirm allocation for job ${id}: Invalid job id specified`);
}

/** Without `own`, it asks the job for its variables. */
export async function allocationOf(
  api: Api,
  tasks: JobTasks,
  own?: Variables,
): Promise<Allocation> {
  const { job, places } = await placesOf(api, tasks);
  const [first] = places;
  const component = job.components.find(({ name }) => name === first?.component);
  if (!first || !component || (component.gang && places.length < component.tasks && !own)) {
    const why = hasEnded(job.state)
      ? "Job/step already completing or completed"
      : "Job is pending execution";
    throw new Error(`Unable to create step for job ${job.id}: ${why}`);
  }
  const all = Object.entries(own ?? (await variablesIn(api, job.id, first)));
  const variables = Object.fromEntries(all.filter(([name]) => isSlurms(name)));
  const names = expandHosts(variables.SLURM_JOB_NODELIST ?? "");
  const cpus = expandCounts(variables.SLURM_JOB_CPUS_PER_NODE);
  const planned = expandCounts(variables.SLURM_TASKS_PER_NODE);
  const nodes = places.map((place): Node => {
    const at = component.gang ? place.index : 0;
    return {
      place,
      name: names[at] ?? place.agent,
      cpus: cpus[at] ?? Math.max(1, Math.ceil(component.resources.cpus ?? 1)),
      gpus: 0,
      tasks: planned[at] ?? 1,
    };
  });
  return { job, nodes, variables };
}

/** No variable tells those of each node, and they may differ. */
export async function withGpus(allocation: Allocation, step: Step): Promise<Allocation> {
  const count = async (node: Node) => ({ ...node, gpus: (await step.sizeOf(node.place)).gpus });
  return { ...allocation, nodes: await Promise.all(allocation.nodes.map(count)) };
}

export async function placesOf(api: Api, { job: id, component, index }: JobTasks) {
  const routes = api.steps(id);
  const own = await routes.places({ component, task: index });
  const name = own.places[0]?.component;
  const isGang = own.job.components.some((one) => one.name === name && one.gang);
  if (!isGang) return { job: own.job, places: own.places.slice(0, 1) };
  const { job, places } = index === undefined ? own : await routes.places({ component: name });
  return { job, places: places.filter((place) => place.component === name) };
}

/** Those of a task, as a step finds them. */
async function variablesIn(api: Api, job: string, place: Place): Promise<Variables> {
  const step = new Step(api.steps(job));
  const chunks: Uint8Array[] = [];
  try {
    await step.start([
      { place, command: ["/bin/cat", "/proc/self/environ"], ranks: [{ rank: 0 }] },
    ]);
    for await (const event of step.events()) {
      if (event.type === "output" && event.stream === "stdout") chunks.push(event.bytes);
      else if (event.type === "exit" && event.exitCode !== 0) {
        throw new Error(`Unable to enter job ${job}: ${event.message ?? event.reason}`);
      }
    }
  } finally {
    await step.close();
  }
  const items = Buffer.concat(chunks).toString().split("\0");
  return Object.fromEntries(items.map((item) => item.split(/=(.*)/s, 2)));
}

/** From Slurm's `2(x3),1`. */
function expandCounts(text = ""): number[] {
  return [...text.matchAll(/(\d+)(?:\(x(\d{1,5})\))?/g)].flatMap(([, count, times = "1"]) =>
    Array<number>(Number(times)).fill(Number(count)),
  );
}

/** Equal neighbours, with how many there are of each. */
export function runsOf(counts: readonly number[]): [count: number, times: number][] {
  const runs: [number, number][] = [];
  for (const count of counts) {
    const last = runs.at(-1);
    if (last?.[0] === count) last[1] += 1;
    else runs.push([count, 1]);
  }
  return runs;
}

export function compressCounts(counts: readonly number[]): string {
  return runsOf(counts)
    .map(([count, times]) => (times > 1 ? `${count}(x${times})` : count))
    .join();
}
