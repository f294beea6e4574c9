/** What the commands `job list`, `agent`, `role`, `image`, `token` and `framework` do. */
import type { KeyRotation } from "../api/rotation.ts";
import type { RemovedUser } from "../api/users.ts";
import type {
  CancelFilter,
  FrameworkLogOptions,
  RoleSettings,
  TokenRights,
  UsageQuery,
} from "../api/wire.ts";
import type { Api } from "../client/api.ts";
import { AllotError } from "../client/errors.ts";
import type { TokenApi } from "../client/tokens.ts";
import { formatBegin, parseBegin } from "../job-file/begin.ts";
import { InputError } from "../job-file/errors.ts";
import type { FrameworkTask } from "../protocol/framework-tasks.ts";
import type { AuditLine, Token } from "../protocol/tokens.ts";
import type {
  Agent,
  Framework,
  Image,
  Job,
  JobState,
  Role,
  RoleDefaults,
  Usage,
} from "../protocol/views.ts";
import { checked } from "./checked.ts";

export interface Jobs {
  /** Everyone's, newest first, fetched a page at a time. */
  list(filter?: {
    user?: string | undefined;
    state?: JobState | undefined;
    limit?: number | undefined;
  }): AsyncIterable<Job>;
  /** Stops every job that matches, and resolves with how many. */
  cancel(filter: CancelFilter): Promise<number>;
  /** Ends the holds of all your jobs or, for an admin, everyone's. Resolves with how many. */
  release(): Promise<number>;
  /** Those that have ended, as a trace in the Standard Workload Format. */
  export(): AsyncIterable<Uint8Array>;
  /** What was allocated and used. */
  usage(query?: UsageQuery): Promise<Usage>;
}

export interface Agents {
  list(): AsyncIterable<Agent>;
  /**
   * It gets no more work. After `deadline`, like `1h`, the tasks that are left are moved.
   * With `at`, like `2h` or `2030-01-31T22:00Z`, that begins then, and until then it gets only
   * tasks that will end in time.
   */
  drain(
    name: string,
    options?: { deadline?: string | undefined; at?: string | undefined },
  ): Promise<Agent>;
  resume(name: string): Promise<Agent>;
  remove(name: string): Promise<void>;
}

export interface Roles {
  list(): Promise<Role[]>;
  set(name: string, change: RoleSettings): Promise<{ role: Role; warnings: string[] }>;
  /** What a role has, of each setting that it has not been given. */
  defaults(): Promise<RoleDefaults>;
  setDefaults(change: RoleSettings): Promise<{ defaults: RoleDefaults; warnings: string[] }>;
  /** Refused while it has work, schedules or secrets. */
  remove(name: string): Promise<{ name: string; warnings: string[] }>;
}

export interface Users {
  /** Revokes their tokens, and ends their schedules, jobs, services and frameworks. */
  remove(name: string): Promise<RemovedUser>;
}

export interface Images {
  list(): Promise<Image[]>;
  /** `path` is an archive or a folder, as for `allot image add`. */
  add(name: string, path: string): Promise<Image>;
  remove(name: string): Promise<void>;
}

export interface Tokens {
  list(): Promise<Token[]>;
  /** Its secret, `token`, is never shown again. */
  create(rights: TokenRights): Promise<Token & { token: string }>;
  revoke(id: string): Promise<Token>;
  /** Admits tokens that a restore or a repair has put on hold. */
  release(ids: readonly string[] | "all"): Promise<Token[]>;
  /** The audit log, newest first. */
  audit(filter?: {
    user?: string | undefined;
    /** A day in UTC, like `2025-03-01`. */
    since?: string | undefined;
    limit?: number | undefined;
  }): AsyncIterable<AuditLine>;
}

export interface Keys {
  /**
   * Replaces the authority or the bus's secret, or goes on with that. It is finished if `state` is
   * `steady`, and otherwise `behind` says whom it waits for. `force` waits only for masters.
   */
  rotate(key: "ca" | "bus", options?: { force?: boolean | undefined }): Promise<KeyRotation>;
  show(key: "ca" | "bus"): Promise<KeyRotation>;
}

export interface Frameworks {
  list(): Promise<Framework[]>;
  /** Of a framework of yours, by its name or id: all that run, and the latest that have ended. */
  tasks(name: string): AsyncIterable<FrameworkTask>;
  logs(name: string, task: string, options?: FrameworkLogOptions): AsyncIterable<Uint8Array>;
}

/** Changing agents, roles and tokens takes an admin's token. */
export interface Operating {
  readonly jobs: Jobs;
  readonly agents: Agents;
  readonly roles: Roles;
  readonly users: Users;
  readonly images: Images;
  readonly tokens: Tokens;
  readonly keys: Keys;
  readonly frameworks: Frameworks;
}

async function addImage(api: Api, name: string, path: string): Promise<Image> {
  const { openUpload } = await import("../images/upload.ts");
  await openUpload(path).catch((error) => {
    throw error instanceof InputError ? new AllotError("invalid", error.message) : error;
  });
  return api.addImage(name, async function* () {
    yield* await openUpload(path);
  });
}

/** @internal */
export function operatingOf(api: Api, tokens: TokenApi): Operating {
  return {
    jobs: {
      list: (filter) => api.listJobs(filter),
      cancel: async (filter) => (await api.cancelJobs(filter)).cancelled,
      release: async () => (await api.releaseAllJobs()).released,
      export: () => api.exportJobs(),
      usage: (query) => api.usage(query),
    },
    agents: {
      list: () => api.listAgents(),
      drain: async (name, { deadline, at } = {}) =>
        api.drainAgent(name, deadline, at && checked("at", () => formatBegin(parseBegin(at)))),
      resume: (name) => api.resumeAgent(name),
      remove: async (name) => void (await api.removeAgent(name)),
    },
    roles: {
      list: () => api.listRoles(),
      set: (name, change) => api.setRole(name, change),
      defaults: () => api.people.roleDefaults(),
      setDefaults: (change) => api.people.setRoleDefaults(change),
      remove: (name) => api.people.removeRole(name),
    },
    users: { remove: (name) => api.people.removeUser(name) },
    images: {
      list: () => api.listImages(),
      add: (name, path) => addImage(api, name, path),
      remove: async (name) => void (await api.removeImage(name)),
    },
    tokens: {
      list: () => tokens.list(),
      create: (rights) => tokens.create(rights),
      revoke: (id) => tokens.revoke(id),
      release: (ids) => tokens.release(ids),
      audit: ({ user, limit, since } = {}) => tokens.audit(user, limit, since),
    },
    keys: {
      rotate: (key, options) => tokens.rotate(key, options),
      show: (key) => tokens.showRotation(key),
    },
    frameworks: {
      list: () => api.listFrameworks(),
      tasks: (name) => api.listFrameworkTasks(name),
      logs: (name, task, options) => api.frameworkLog(name, task, options),
    },
  };
}
