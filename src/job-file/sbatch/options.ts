/** Every option of sbatch 22.05, by what becomes of it. A final `=` takes a value, and `?` may. */

const words = (text: string): string[] => text.trim().split(/\s+/);

const HONOURED = words(`
  array= chdir= cpus-per-gpu= cpus-per-task= dependency= error= export= gpus= gpus-per-node=
  gpus-per-task= gres= hold job-name= mem= mem-per-cpu= mem-per-gpu= nice? nodes= ntasks=
  ntasks-per-node= open-mode= output= time=`);

/** They ask for what allot does anyway, or concern only what sbatch itself prints. */
const MOOT = words("ignore-pbs parsable quiet requeue use-min-nodes verbose wait-all-nodes=");

/** The job runs the same without them. */
const HARMLESS = words(`
  account= acctg-freq= comment= kill-on-invalid-dep= mail-type= mail-user= oversubscribe profile=
  time-min= wckey=`);

const REFUSED = words(`
  batch= bb= bbf= begin= cluster-constraint= clusters= constraint= container= contiguous core-spec=
  cores-per-socket= cpu-freq= deadline= delay-boot= distribution= exclude= exclusive? export-file=
  extra-node-info= get-user-env? gid= gpu-bind= gpu-freq= gpus-per-socket= gres-flags= hint=
  input= licenses= mcs-label= mem-bind= mincpus= network= no-kill? no-requeue nodefile= nodelist=
  ntasks-per-core= ntasks-per-gpu= ntasks-per-socket= overcommit partition= power= prefer= priority=
  propagate? qos= reboot reservation= signal= sockets-per-node= spread-job switches= test-only
  thread-spec= threads-per-core= tmp= uid= wait wrap=`);

export interface Option {
  readonly name: string;
  readonly value: "none" | "needed" | "optional";
  readonly fate: "honoured" | "moot" | "harmless" | "refused";
}

function optionsOf(spellings: readonly string[], fate: Option["fate"]): [string, Option][] {
  return spellings.map((spelling) => {
    const name = spelling.replace(/[=?]$/, "");
    const value = spelling.endsWith("=") ? "needed" : spelling === name ? "none" : "optional";
    return [name, { name, value, fate }];
  });
}

export const LONG_OPTIONS = new Map<string, Option>([
  ...optionsOf(HONOURED, "honoured"),
  ...optionsOf(MOOT, "moot"),
  ...optionsOf(HARMLESS, "harmless"),
  ...optionsOf(REFUSED, "refused"),
  ["tasks-per-node", { name: "ntasks-per-node", value: "needed", fate: "honoured" }],
]);

export const SHORT_OPTIONS = new Map(
  words(`
    A:account a:array B:extra-node-info b:begin C:constraint c:cpus-per-task D:chdir d:dependency
    e:error F:nodefile G:gpus H:hold i:input J:job-name k:no-kill L:licenses M:clusters
    m:distribution N:nodes n:ntasks O:overcommit o:output p:partition Q:quiet q:qos S:core-spec
    s:oversubscribe t:time v:verbose W:wait w:nodelist x:exclude`).map((pair) => [
    pair.slice(0, 1),
    LONG_OPTIONS.get(pair.slice(2)),
  ]),
);

const BY_ATTRIBUTE = "choose agents with allot submit --require KEY=VALUE";

export const INSTEAD = new Map([
  ["account", "a share is chosen with --role"],
  ["constraint", BY_ATTRIBUTE],
  ["container", "use allot submit --image"],
  ["exclude", BY_ATTRIBUTE],
  ["exclusive", "ask for all of an agent's CPUs with --cpus-per-task"],
  ["licenses", "count them with allot submit --resource NAME=N"],
  ["nodelist", "use allot submit --require name=AGENT"],
  ["partition", BY_ATTRIBUTE],
  ["prefer", "use allot submit --prefer KEY=VALUE"],
  ["priority", "use allot submit --priority"],
  ["qos", "limits belong to roles: use allot submit --role"],
  ["signal", "SIGTERM comes at the time limit, and SIGKILL after allot submit --grace"],
  ["wait", "use allot run"],
]);
