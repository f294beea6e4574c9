/** Tasks that run on CPUs which are held for others. */
import { type Bug, broken, ignoring, rewriting } from "../broken.ts";
import { exitAll, restart, until } from "../events.ts";
import { ENDLESS, HUNGRY, SERVER } from "../host.ts";
import { submit } from "../requests.ts";
import { type Scenario, SUCCEEDED, upTo } from "../scenario.ts";

const inOneRole = { role: "all" };
const BLOCKER = submit("ann", { ...inOneRole, command: [SERVER] });
/** Until the blocker is ended, one CPU is held for the second job. */
const HOLD = [BLOCKER, submit("bob", { ...inOneRole, cpus: 2 })];
const AGENTS = [{ cpus: 2, mem: 1024 }];

export const loanAgainstHold: Scenario = {
  name: "a loan against the start of the held job",
  agents: AGENTS,
  setUp: HOLD,
  requests: [submit("cat", inOneRole), exitAll(0, SERVER)],
  shows: [SUCCEEDED, "a hold", "freeze", "thaw"],
  never: ["SIGTERM", "SIGKILL"],
  bounds: upTo(0),
  deepBounds: upTo(1),
};

/** Only the script ends a task, so the held job can start only if the borrower is frozen. */
export const failoverDuringLoan: Scenario = {
  name: "a failover during a loan",
  agents: AGENTS,
  setUp: [
    BLOCKER,
    submit("bob", { ...inOneRole, cpus: 2, command: [ENDLESS, "held"] }),
    submit("cat", { ...inOneRole, command: [ENDLESS, "borrower"] }),
  ],
  requests: [
    restart("master-1"),
    exitAll(0, SERVER),
    ...["held", "borrower"].flatMap((job) => [
      until(`the ${job} job runs`, (runs) => runs.some(({ command }) => command[1] === job)),
      exitAll(0, ENDLESS),
    ]),
  ],
  bystanders: ["batch-1"],
  shows: [SUCCEEDED, "a hold by a new leader", "freeze", "thaw"],
  bounds: upTo(0),
  deepBounds: upTo(1),
};

export const outgrownAgainstResume: Scenario = {
  name: "a borrower that outgrows its memory as it is resumed",
  agents: AGENTS,
  setUp: [...HOLD, submit("cat", { ...inOneRole, command: [HUNGRY] })],
  requests: [exitAll(0, SERVER)],
  shows: [SUCCEEDED, "freeze", "thaw"],
  never: ["SIGTERM", "SIGKILL"],
  bounds: upTo(0),
  deepBounds: upTo(1),
};

export const BUGS: readonly Bug[] = [
  {
    name: "an executor that does not freeze a borrower for the held job",
    scenario: loanAgainstHold,
    change: { actors: broken("executor", ignoring("preempt")) },
    breaks: "no resource is lent twice",
    says: /agent-1 runs 3 CPUs, but has 2 CPUs/,
  },
  {
    name: "a new leader that takes a borrower for an ordinary task",
    scenario: failoverDuringLoan,
    change: {
      actors: broken(
        "master",
        rewriting("register", (message) => ({
          ...message,
          slots: message.slots?.map((slot) => ({ ...slot, loan: undefined })),
        })),
      ),
    },
    breaks: "all work can finish",
    says: /master-1 is killed/,
  },
];
