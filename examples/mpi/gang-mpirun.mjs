#!/usr/bin/env node
// Runs an Open MPI program with one rank in each task of a gang:
//
//   mpicc -o allreduce allreduce.c
//   allot run --gang 3 --max-per-agent 1 -- ./gang-mpirun.mjs ./allreduce
//
// Over ssh, ranks would start outside their tasks, where no limit holds and nothing can stop them.
// So task 0 runs mpirun, and every other task asks it for the command line of an Open MPI daemon and
// runs that itself. Like Open MPI's own connections, this trusts the network between the agents.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { delimiter, join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 60_000;
const RETRY_MS = 25;

const { ALLOT_GANG_LEADER, ALLOT_GANG_SIZE, ALLOT_SANDBOX, ALLOT_TASK_INDEX, PATH } = process.env;
const program = process.argv.slice(2);
if (!ALLOT_GANG_LEADER || program.length === 0) {
  console.error("Usage: allot run --gang N -- gang-mpirun.mjs [MPIRUN FLAGS] PROGRAM [ARGS]");
  process.exit(2);
}
const [, leaderHost, leaderPort] = /^\[?(.*?)\]?:(\d+)$/.exec(ALLOT_GANG_LEADER);
const leader = { host: leaderHost, port: Number(leaderPort) };

/** Each can be set otherwise in the job's environment. */
const DEFAULTS = {
  // Each task passes for a host, though two may share one: their shared memory would collide.
  OMPI_MCA_pml: "ob1",
  OMPI_MCA_btl: "self,tcp",
  // Every task would choose its machine's first core.
  OMPI_MCA_hwloc_base_binding_policy: "none",
};

async function persist(attempt) {
  const deadlineMs = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (performance.now() > deadlineMs) throw error;
    }
    await sleep(RETRY_MS);
  }
}

async function run(command, args) {
  const env = {
    ...DEFAULTS,
    ...process.env,
    // For gang-rsh.
    PATH: `${PATH}${delimiter}${import.meta.dirname}`,
    // Open MPI's files there have names that tasks on one machine would share.
    TMPDIR: ALLOT_SANDBOX,
  };
  const [code] = await once(spawn(command, args, { env, stdio: "inherit" }), "exit");
  return code ?? 1;
}

async function lead() {
  const others = Array.from({ length: ALLOT_GANG_SIZE - 1 }, (_, index) => `task-${index + 1}`);
  const answer = async (socket) => {
    const name = String((await once(socket, "data"))[0]);
    if (!others.includes(name)) throw new Error("not a member of the gang");
    socket.end(await persist(() => readFile(join(ALLOT_SANDBOX, name))));
  };
  const server = createServer((socket) => {
    socket.on("error", () => {});
    answer(socket).catch(() => socket.destroy());
  });
  // A machine's own name may mean loopback to itself, so with several, it listens on every address.
  const isOneMachine = new Set(process.env.ALLOT_GANG_HOSTS.split(",")).size === 1;
  await once(server.listen(isOneMachine ? leader : leader.port), "listening");
  const flags = [
    ["--host", ["localhost", ...others].join()],
    ["-np", ALLOT_GANG_SIZE],
    ["--mca", "plm", "rsh"],
    ["--mca", "plm_rsh_agent", "gang-rsh"],
    ["--mca", "plm_rsh_no_tree_spawn", "1"],
    // The names of the other hosts are made up.
    ["--mca", "if_base_do_not_resolve", "1"],
    // A daemon that went into the background would end its task.
    ["--leave-session-attached"],
  ];
  return run("mpirun", [...flags.flat(), ...program]);
}

async function follow() {
  const daemon = await persist(() => {
    const socket = connect(leader);
    socket.write(`task-${ALLOT_TASK_INDEX}`);
    return text(socket);
  });
  if (daemon === "") throw new Error("mpirun started no daemon for this task");
  return run("sh", ["-c", daemon]);
}

try {
  process.exit(await (ALLOT_TASK_INDEX === "0" ? lead() : follow()));
} catch (error) {
  console.error(`gang-mpirun: ${error.message}`);
  process.exit(1);
}
