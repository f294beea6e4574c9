/** Which of its submitter's variables a task gets without their being named. */
import { isVariableName } from "./keys.ts";

type Variables = Readonly<Record<string, string | undefined>>;

const ALWAYS_PASSED = ["PATH", "LANG"];

/** These describe the submitter, and would be false of a task. */
const DESCRIPTIONS = [
  // The cluster's credentials, and the job or rank that it runs as.
  /^(ALLOT_|SLURMD?_(?!CONF$)|OMPI_COMM_WORLD_|PMIX?_(?!MCA_)|MESOS_SANDBOX$)/,
  // Its machine.
  /^(HOST|HOSTNAME|TMPDIR|(CUDA|NVIDIA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL)$/,
  // Its shell, terminal and login.
  /^(_|PWD|OLDPWD|SHLVL|STY|TMUX|TMUX_PANE|GPG_TTY|SSH_(CLIENT|CONNECTION|TTY))$/,
  /^(XDG_(RUNTIME_DIR|SEAT|VTNR|SESSION_\w+)|DBUS_SESSION_BUS_ADDRESS)$/,
  // The systemd unit that it runs in.
  /^(INVOCATION_ID|JOURNAL_STREAM|NOTIFY_SOCKET|SYSTEMD_EXEC_PID|LISTEN_(PID|FDS|FDNAMES))$/,
];

/** `cwd` is the task's, if it is known yet. */
export function inheritedVariables(
  own: Variables,
  isAll: boolean,
  cwd: string | undefined,
): Record<string, string> {
  const variables: Record<string, string> = {};
  for (const name of isAll ? Object.keys(own) : ALWAYS_PASSED) {
    const value = own[name];
    if (value === undefined || !isVariableName(name)) continue;
    if (DESCRIPTIONS.some((pattern) => pattern.test(name))) continue;
    if (name === "OMP_NUM_THREADS" && value === threadsGivenTo(own)) continue;
    if (value === "" || value !== own.ALLOT_TOKEN) variables[name] = value;
  }
  if (isAll && own.PWD !== undefined && cwd?.startsWith("/")) variables.PWD = cwd;
  return variables;
}

/** For each of `ranks` processes that share a task's CPUs. */
export function threadsFor(cpus: number, ranks: number): number {
  return Math.max(1, Math.floor(Math.ceil(cpus) / ranks));
}

/** What allot set, if the submitter is itself a task. Any other number is the user's choice. */
function threadsGivenTo({ ALLOT_CPUS, SLURM_TASKS_PER_NODE = "1" }: Variables): string | undefined {
  const ranks = Number.parseInt(SLURM_TASKS_PER_NODE, 10);
  return ALLOT_CPUS && `${threadsFor(Number(ALLOT_CPUS), ranks)}`;
}
