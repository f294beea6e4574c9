/**
 * Every setting of a service. The flags, the variables, the keys of allot.yaml and the reference
 * all come from this table. It is plain data, as every run of the command line loads it.
 */
import type { ServiceOptions } from "./options.ts";

export type ServiceCommand = "up" | "master" | "agent" | "framework";

interface Setting {
  /** As in the options of a service. By default, the key. */
  readonly field?: keyof ServiceOptions;
  /** By default the key, with dashes. */
  readonly flag?: string;
  /** What its value is called. A switch has none. */
  readonly value?: string;
  readonly repeats?: true;
  readonly about: string;
  readonly default?: string;
}

interface Section {
  readonly title: string;
  readonly of: readonly ServiceCommand[];
  readonly settings: Readonly<Record<string, Setting>>;
}

export const SECTIONS = [
  {
    title: "The bus",
    of: ["up", "master", "agent", "framework"],
    settings: {
      nats: { value: "urls", about: "a NATS server of your own, in place of the cluster's" },
    },
  },
  {
    title: "The network",
    of: ["up", "master", "agent"],
    settings: {
      host: {
        value: "address",
        about: "the name or address by which other machines reach this one",
        default: "the host's name",
      },
      allowPlaintext: { about: "listen beyond loopback even without TLS" },
    },
  },
  {
    title: "A local cluster",
    of: ["up"],
    settings: {
      agents: { value: "n", about: "how many agents", default: "1" },
      masters: { value: "n", about: "how many masters; all but one stand by", default: "1" },
      embedded: { about: "run in one process, with no NATS" },
    },
  },
  {
    title: "A master",
    of: ["master"],
    settings: {
      masterName: {
        field: "name",
        flag: "--name",
        value: "name",
        about: "unique in the cluster",
        default: "the first free master-N",
      },
    },
  },
  {
    title: "The API",
    of: ["up", "master"],
    settings: {
      listen: { value: "address", about: "where the APIs listen", default: "127.0.0.1" },
      port: {
        value: "port",
        about: "of the HTTP API; further local masters take the next ones",
        default: "a free one, kept",
      },
      mesosPort: { value: "port", about: "serve the Mesos scheduler API here; 0 picks a free one" },
      mesosNoAuth: { about: "let anyone who reaches the Mesos port act as an admin" },
      allowAnonymous: { about: "allow --mesos-no-auth beyond loopback" },
      credentialLifetime: {
        field: "credentialLifetimeMs",
        value: "duration",
        about: "how long a joined machine's credentials last unless renewed",
        default: "24h",
      },
    },
  },
  {
    title: "Limits for each user, on each gateway",
    of: ["up", "master"],
    settings: {
      maxRequestsPerSecond: { value: "n", about: "a user's requests a second", default: "10000" },
      maxRequestsAtOnce: { value: "n", about: "a user's unanswered requests", default: "5000" },
      maxStreams: { value: "n", about: "a user's open logs and event streams", default: "1000" },
      maxFrameworks: { value: "n", about: "a user's connected frameworks", default: "200" },
    },
  },
  {
    title: "Scheduling",
    of: ["up", "master"],
    settings: {
      policy: { value: "policy", about: "how each role's queue is ordered", default: "default" },
      offerTimeout: {
        field: "offerTimeoutMs",
        value: "duration",
        about: "take back an offer that gets no answer in this time",
        default: "10s",
      },
      agentLostAfter: {
        field: "agentLostAfterMs",
        value: "duration",
        about: "give up on an agent that is silent for this long",
        default: "2m",
      },
      localityWait: {
        field: "localityWaitMs",
        value: "duration",
        about: "how long a job waits for an agent that it prefers",
        default: "3s",
      },
      priorityWeights: {
        value: "w1,…,w7",
        about: "of the seven terms by which jobs are ranked",
        default: "0.07,0.13,0.1,0.1,0.16,0.2,0.24",
      },
      maxLostWork: {
        field: "maxLostWorkMs",
        value: "duration",
        about: "the most that an interactive job may cost a task",
        default: "5m",
      },
      interactiveShare: {
        value: "part",
        about: "of the cluster, the most for interactive jobs: 0 to 1",
        default: "1",
      },
    },
  },
  {
    title: "Files",
    of: ["up", "master"],
    settings: {
      fileQuota: {
        field: "fileQuotaBytes",
        value: "size",
        about: "of the store, for what each user sends and collects",
        default: "20G",
      },
    },
  },
  {
    title: "Notifications",
    of: ["up", "master"],
    settings: {
      notifyCommand: {
        value: "command",
        about: "a line for sh that tells users of their jobs, given each event on stdin",
      },
    },
  },
  {
    title: "Every agent",
    of: ["up", "agent"],
    settings: {
      cpus: { value: "n", about: "CPUs that an agent offers", default: "detected" },
      mem: { value: "size", about: "memory that an agent offers", default: "detected" },
      anyUser: { about: "if the agent is not root: run every user's tasks, as the agent's user" },
      healthCheck: {
        value: "command",
        about: "a line for sh, run at start and each minute; while it fails, no task starts there",
      },
    },
  },
  {
    title: "One agent",
    of: ["agent"],
    settings: {
      agentName: {
        field: "name",
        flag: "--name",
        value: "name",
        about: "unique in the cluster",
        default: "the host's name",
      },
      joinFile: { value: "path", about: "join the cluster whose agent token this file holds" },
      gpus: { value: "n", about: "GPUs to offer", default: "detected" },
      gpuType: { value: "model", about: "the model of those GPUs", default: "detected" },
      resources: {
        flag: "--resource",
        value: "name=n",
        repeats: true,
        about: "a named resource to offer",
      },
      attributes: {
        flag: "--attribute",
        value: "key=value",
        repeats: true,
        about: "for jobs to require or prefer",
      },
      lanes: {
        flag: "--lane",
        value: "resources:duration",
        repeats: true,
        about: "keep these for tasks this short",
      },
      imageCache: {
        field: "imageCacheBytes",
        value: "size",
        about: "disk for images",
        default: "a quarter of the file system",
      },
    },
  },
] as const satisfies readonly Section[];

type KeysOf<Each> = Each extends { readonly settings: infer Settings } ? keyof Settings : never;
export type SettingKey = KeysOf<(typeof SECTIONS)[number]>;

export interface Row extends Setting {
  readonly key: SettingKey;
  readonly field: keyof ServiceOptions;
  readonly flag: string;
  readonly variable: string;
  readonly section: string;
  readonly of: readonly ServiceCommand[];
}

export const SETTINGS: readonly Row[] = SECTIONS.flatMap(({ title, of, settings }: Section) =>
  Object.entries(settings).map(([key, setting]) => ({
    key: key as SettingKey,
    field: key as keyof ServiceOptions,
    flag: `--${key.replace(/[A-Z]/g, "-$&").toLowerCase()}`,
    variable: `ALLOT_${key.replace(/[A-Z]/g, "_$&").toUpperCase()}`,
    section: title,
    of,
    ...setting,
  })),
);

export function settingsOf(command: ServiceCommand): Row[] {
  return SETTINGS.filter(({ of }) => of.includes(command));
}
