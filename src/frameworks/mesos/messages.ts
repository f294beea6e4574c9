/** Mesos's messages as allot holds them: its JSON form, with enum names and base64 bytes. */

export interface Id {
  value: string;
}

export interface Resource {
  name: string;
  type: string;
  scalar?: { value: number };
  ranges?: { range: { begin: number; end: number }[] };
  role?: string;
  allocation_info?: { role?: string };
  disk?: object;
  reservation?: object;
  reservations?: object[];
  revocable?: object;
}

export interface FrameworkInfo {
  user: string;
  name: string;
  id?: Id;
  failover_timeout?: number;
  role?: string;
  roles: string[];
  capabilities: { type?: string }[];
}

export interface CommandInfo {
  uris: { value: string; executable?: boolean; extract?: boolean; output_file?: string }[];
  environment?: { variables: { name: string; value?: string; type?: string }[] };
  value?: string;
  user?: string;
  shell?: boolean;
  arguments: string[];
}

export interface TaskInfo {
  name: string;
  task_id: Id;
  agent_id: Id;
  resources: Resource[];
  command?: CommandInfo;
  executor?: object;
  health_check?: object;
  check?: object;
  limits: object[];
  container?: { type: string; volumes: object[]; mesos?: { image?: object } };
  kill_policy?: { grace_period?: { nanoseconds: number } };
  max_completion_time?: { nanoseconds: number };
}

export interface TaskStatus {
  task_id: Id;
  state: string;
  source: string;
  timestamp: number;
  agent_id?: Id;
  executor_id?: Id;
  reason?: string;
  message?: string;
  /** Only on one that must be acknowledged. */
  uuid?: string;
}

export interface Subscribe {
  framework_info: FrameworkInfo;
  suppressed_roles: string[];
  offer_constraints?: { role_constraints: object[] };
}

export interface Filters {
  refuse_seconds?: number;
}

export interface Operation {
  type?: string;
  launch?: { task_infos: TaskInfo[] };
  launch_group?: { task_group: { tasks: TaskInfo[] } };
}

export interface TaskName {
  task_id: Id;
  agent_id?: Id;
}

export interface MesosCall {
  type?: string;
  framework_id?: Id;
  subscribe?: Subscribe;
  update_framework?: Subscribe;
  accept?: { offer_ids: Id[]; operations: Operation[]; filters?: Filters };
  decline?: { offer_ids: Id[]; filters?: Filters };
  kill?: TaskName;
  acknowledge?: { agent_id: Id; task_id: Id; uuid: string };
  reconcile?: { tasks: TaskName[] };
  revive?: { roles: string[] };
  suppress?: { roles: string[] };
}

export type MesosEvent =
  | { type: "SUBSCRIBED" }
  | { type: "OFFERS"; offers: { offers: object[] } }
  | { type: "RESCIND"; rescind: { offer_id: Id } }
  | { type: "UPDATE"; update: { status: TaskStatus } }
  | { type: "FAILURE"; failure: { agent_id: Id } }
  | { type: "ERROR"; error: { message: string } };

export function can({ capabilities }: FrameworkInfo, capability: string): boolean {
  return capabilities.some(({ type }) => type === capability);
}

export function rolesOf(info: FrameworkInfo): string[] {
  return can(info, "MULTI_ROLE") ? info.roles : [info.role ?? "*"];
}
