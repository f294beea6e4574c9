/** Puts a survey into words. Each warning says what is wrong, and then what to do. */
import type { Health, Member, Warning } from "../../api/health.ts";
import { CERTIFICATE_NOTICE_MS, type TroubledAgents } from "../../protocol/census.ts";
import { isoTime } from "../../protocol/time.ts";
import { natsCommand } from "../../runtime/nats/server-command.ts";
import type { Survey } from "./survey.ts";

const SERVICES = ["master", "scheduler", "agent", "executor"] as const;

export function healthOf(survey: Survey, wallMs = Date.now()): Health {
  const { masters, schedulers, replicas } = survey;
  const versions = countVersions(survey);
  const warnings = [
    ...aboutMembers(survey),
    ...aboutAgents(survey),
    ...aboutMachines(survey, wallMs),
    ...aboutVersions(versions),
  ];
  return { masters, schedulers, replicas, versions, warnings };
}

function countVersions({ masters, schedulers, census }: Survey): Health["versions"] {
  const count = (service: "master" | "scheduler", members: readonly Member[]) => {
    const all = members.flatMap(({ version }) => version ?? []);
    return Array.from(new Set(all), (version) => ({
      service,
      version,
      count: all.filter((one) => one === version).length,
    }));
  };
  return [
    ...count("master", masters),
    ...count("scheduler", schedulers),
    ...(census?.versions ?? []),
  ];
}

function* aboutMembers({ kind, status, masters, schedulers, replicas }: Survey): Iterable<Warning> {
  const called = ({ name, host }: Member): string =>
    host === null || kind === "local" ? name : `${name} on ${host}`;
  const start = (command: string): string =>
    kind === "local" ? "run `allot up`" : `start it with \`${command}\``;
  const isMissing = ({ state }: Member): boolean => state === "missing";
  if (status === undefined) {
    const message =
      "no master leads, so no task starts: see that most NATS servers run, and read the masters' logs";
    yield { code: "no-leader", message };
  }
  if (!schedulers.some(({ state }) => state === "active")) {
    const remedy = schedulers.every(isMissing)
      ? start("allot framework start batch")
      : "a standby takes over once a master leads, or else its log says why not";
    const message = `no scheduler is active, so no job can be submitted: ${remedy}`;
    yield { code: "no-scheduler", message };
  }
  for (const master of masters.filter(isMissing)) {
    const ifGone = {
      local: "",
      machines: `, or if the machine is gone for good, run \`allot grow --replace ${master.host}\``,
      outside: ", or if it is gone for good, revoke the token that `allot token list` shows for it",
    }[kind];
    const message = `master ${called(master)} does not answer: ${start("allot master start")}${ifGone}`;
    yield { code: "master-missing", message };
  }
  for (const scheduler of schedulers.filter(isMissing)) {
    const message = `scheduler ${called(scheduler)} does not answer: ${start("allot framework start batch")}`;
    yield { code: "scheduler-missing", message };
  }
  for (const replica of replicas.filter(({ state }) => state !== "current")) {
    const problem = isMissing(replica)
      ? `does not answer: ${start(natsCommand(replicas.length))}`
      : "lacks some of the cluster's state: unless it has just started, see its log and its disk, and restart it";
    yield { code: "replica-missing", message: `NATS server ${called(replica)} ${problem}` };
  }
}

/** Such as "2 agents are silent (a, b)". */
function describe({ count, named }: TroubledAgents, state: string): string {
  const names = named.map(({ name, detail }) => (detail ? `${name}: ${detail}` : name));
  if (names.length > 0 && count > names.length) names.push(`${count - names.length} more`);
  const which = names.length > 0 ? ` (${names.join("; ")})` : "";
  return `${count === 1 ? "1 agent is" : `${count} agents are`} ${state}${which}`;
}

function* aboutAgents({ census }: Survey): Iterable<Warning> {
  if (census === undefined) return;
  const { silent, unhealthy, filling } = census;
  if (silent.count > 0) {
    const remedy = "start each again, or run `allot agent remove` for one that is gone for good";
    yield { code: "agents-silent", message: `${describe(silent, "silent")}: ${remedy}` };
  }
  if (unhealthy.count > 0) {
    const remedy = "mend each, and it takes work again by itself";
    yield { code: "agents-unhealthy", message: `${describe(unhealthy, "unhealthy")}: ${remedy}` };
  }
  if (filling.count > 0) {
    const remedy = "free some room on the disk of each one's state folder";
    yield { code: "disk-filling", message: `${describe(filling, "low on disk")}: ${remedy}` };
  }
}

function* aboutMachines({ machines }: Survey, wallMs: number): Iterable<Warning> {
  const ending = (endsAt: number): string =>
    `${endsAt > wallMs ? "ends" : "ended"} on ${isoTime(endsAt).slice(0, 10)}`;
  let authorityEndsAt = Infinity;
  for (const { name, disk, certificates = [] } of machines) {
    if (disk?.isFilling) {
      const left = `${Math.floor(disk.freeBytes / 2 ** 20)} MiB free`;
      const message = `master ${name} is low on disk (${left}): free some room on the disk of its state folder`;
      yield { code: "disk-filling", message };
    }
    for (const { of, endsAt } of certificates) {
      if (endsAt - wallMs > CERTIFICATE_NOTICE_MS) continue;
      if (of === "authority") authorityEndsAt = Math.min(authorityEndsAt, endsAt);
      else {
        const remedy = "run `allot renew` on its machine, and restart its NATS server";
        const message = `the certificate of master ${name} ${ending(endsAt)}: ${remedy}`;
        yield { code: "certificate-ending", message };
      }
    }
  }
  if (authorityEndsAt === Infinity) return;
  const message = `the certificate of the cluster's authority ${ending(authorityEndsAt)}: run \`allot rotate ca\``;
  yield { code: "certificate-ending", message };
}

function* aboutVersions(versions: Health["versions"]): Iterable<Warning> {
  const distinct = [...new Set(versions.map(({ version }) => version))].sort();
  if (distinct.length < 2) return;
  const parts = distinct.map((version) => {
    const users = SERVICES.flatMap((service) => {
      const count = versions.find(
        (one) => one.service === service && one.version === version,
      )?.count;
      return count === undefined ? [] : `${count} ${service}${count === 1 ? "" : "s"}`;
    });
    return `${version} on ${users.join(", ")}`;
  });
  const remedy =
    "install one version everywhere, and restart the services that run another. " +
    "An executor is replaced once its agent is idle, which `allot agent drain` brings about";
  yield { code: "mixed-versions", message: `versions are mixed (${parts.join("; ")}): ${remedy}` };
}
