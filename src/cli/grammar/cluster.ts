import { type Command, Option } from "commander";
import { POLICIES } from "../../allocator/settings.ts";
import { collect, define, type Invocation, withSettings } from "./common.ts";
import { addFrameworks } from "./frameworks.ts";
import { addRoles, addUsers } from "./people.ts";
import { addSecrets } from "./secrets.ts";
import { addVolumes } from "./volumes.ts";

const AGENT = "the agent's name";

const loadServices = () => import("../commands/services.ts");
const loadLocal = () => import("../commands/local.ts");

export function addClusterCommands(program: Command, invocation: Invocation): void {
  program.commandsGroup("The cluster:");
  addLocal(program, invocation);
  addInit(program, invocation);
  addRoles(program.command("role").description("list roles, and set their shares"), invocation);
  addUsers(program.command("user").description("put someone out"), invocation);
  addAgents(program.command("agent").description("start, list and drain agents"), invocation);
  addMaster(program.command("master").description("start a master"), invocation);
  addFrameworks(
    program.command("framework").description("start, list and stop frameworks"),
    invocation,
  );
  addImages(program.command("image").description("add, list and remove images"), invocation);
  addSecrets(program.command("secret").description("set, list and remove secrets"), invocation);
  addVolumes(program.command("volume").description("list and remove volumes"), invocation);
  addReplay(program.command("sim").description("ask what if, on a trace of jobs"), invocation);
}

function policyOption(): Option {
  return new Option("--policy <policy>", "how each role's queue is ordered").choices(POLICIES);
}

function addInit(program: Command, invocation: Invocation): void {
  const load = () => import("../commands/init.ts");
  define(
    invocation,
    program
      .command("init")
      .description("make a cluster's certificates, credentials and NATS configuration")
      .argument("<folder>", "a new one, which gets a state folder for each master's machine")
      .requiredOption("--host <address>", "a master's machine; name one or three", collect)
      .option("--port <port>", "of the HTTP API", "7070")
      .option("--nats-port <port>", "of NATS, for services and agents", "4222")
      .option("--route-port <port>", "of NATS, between the masters' machines", "6222"),
    {
      examples: ["allot init lab --host head", "allot init lab --host m1 --host m2 --host m3"],
      local: true,
      load: async () => (await load()).init,
    },
  );
  define(
    invocation,
    program
      .command("grow")
      .description("go from one master to three, or replace a dead one's machine")
      .option(
        "--host <address>",
        "a new master's machine; name two, or one with --replace",
        collect,
      )
      .option("--replace <address>", "the machine that is dead")
      .option("--route-port <port>", "of NATS, between the masters' machines (default: 6222)"),
    {
      examples: ["allot grow --host m2 --host m3", "allot grow --replace m2 --host m4"],
      local: true,
      load: async () => (await import("../commands/grow.ts")).grow,
    },
  );
  define(
    invocation,
    program.command("renew").description("renew the certificate of this master's machine"),
    { examples: ["allot renew"], local: true, load: async () => (await load()).renew },
  );
}

function addLocal(program: Command, invocation: Invocation): void {
  const up = program
    .command("up")
    .description("start a local cluster, or whatever is missing of it");
  define(invocation, withSettings(up, "up"), {
    examples: ["allot up", "allot up --agents 3 --cpus 4 --mem 8G"],
    local: true,
    load: async () => (await loadLocal()).up,
  });
  define(
    invocation,
    program.command("down").description("stop the local cluster, keeping its jobs and roles"),
    { examples: ["allot down"], local: true, load: async () => (await loadLocal()).down },
  );
  define(invocation, program.command("status").description("show the cluster at a glance"), {
    examples: ["allot status", "allot status --json"],
    load: async () => (await import("../commands/status.ts")).status,
  });
  define(
    invocation,
    program.command("doctor").description("say which optional features this host supports"),
    {
      examples: ["allot doctor"],
      local: true,
      load: async () => (await import("../commands/doctor.ts")).doctor,
    },
  );
}

function addAgents(agent: Command, invocation: Invocation): void {
  const load = () => import("../commands/agents.ts");
  define(
    invocation,
    withSettings(agent.command("start"), "agent").description("run an agent in the foreground"),
    {
      examples: [
        "allot agent start --name big --attribute rack=a --resource licence=2",
        "allot agent start --join-file /etc/allot/join",
        "allot agent start --lane cpus=1:30s",
      ],
      json: false,
      local: true,
      load: async () => (await loadServices()).startAgent,
    },
  );
  define(invocation, agent.command("list").description("list agents, with what is in use"), {
    examples: ["allot agent list"],
    load: async () => (await load()).listAgents,
  });
  define(
    invocation,
    agent
      .command("drain")
      .description("start no more tasks on agents, and move their services")
      .argument("<name...>", AGENT)
      .option("--at <time>", "begin then, like 2h or 22:00; until then, only short tasks start")
      .option("--deadline <duration>", "requeue the tasks that still run after this long"),
    {
      examples: [
        "allot agent drain agent-2 --deadline 30m",
        "allot agent drain agent-1 agent-2 --at 22:00 --deadline 0s",
      ],
      load: async () => (await load()).drainAgent,
    },
  );
  define(
    invocation,
    agent.command("resume").description("use a drained agent again").argument("<name...>", AGENT),
    { examples: ["allot agent resume agent-2"], load: async () => (await load()).resumeAgent },
  );
  define(
    invocation,
    agent.command("remove").description("forget an agent").argument("<name>", AGENT),
    { examples: ["allot agent remove agent-2"], load: async () => (await load()).removeAgent },
  );
}

function addMaster(master: Command, invocation: Invocation): void {
  const start = master
    .command("start")
    .description("run a master and its gateway in the foreground");
  define(invocation, withSettings(start, "master"), {
    examples: ["allot master start", "allot master start --nats nats://127.0.0.1:4222"],
    json: false,
    local: true,
    load: async () => (await loadServices()).startMaster,
  });
}

function addImages(image: Command, invocation: Invocation): void {
  const load = () => import("../commands/images.ts");
  define(
    invocation,
    image
      .command("add")
      .description("store an image, for jobs to run in with --image")
      .argument("<name>", "what jobs call it; an image that has this name gives it up")
      .argument(
        "<path>",
        "a root file system (folder or tar), an OCI or Docker archive, or docker://IMAGE",
      ),
    {
      examples: [
        "allot image add tools ./rootfs",
        "allot image add debian:13 debian.tar",
        "allot image add postgres docker://postgres:17",
      ],
      load: async () => (await load()).addImage,
    },
  );
  define(
    invocation,
    image.command("list").description("list images, and how many agents hold each"),
    {
      examples: ["allot image list"],
      load: async () => (await load()).listImages,
    },
  );
  define(
    invocation,
    image.command("remove").description("forget an image").argument("<name>", "the image's name"),
    { examples: ["allot image remove tools"], load: async () => (await load()).removeImage },
  );
}

function addReplay(sim: Command, invocation: Invocation): void {
  define(
    invocation,
    sim
      .command("replay")
      .description("run a trace through the real scheduler, on virtual time")
      .argument("<trace>", "a file in the Standard Workload Format, plain or gzipped; - is stdin")
      .addOption(policyOption())
      .option("--procs <n>", "the machine's processors (default: the trace's MaxProcs)")
      .option("--limit <n>", "only the first n jobs")
      .option("--gangs", "run each job as a gang, on agents of one CPU")
      .option("--report <file.html>", "also write a page of charts"),
    {
      examples: [
        "allot sim replay history.swf --policy easy --report easy.html",
        "allot job export | allot sim replay - --procs 256",
      ],
      local: true,
      load: async () => (await import("../commands/replay.ts")).replay,
    },
  );
}
