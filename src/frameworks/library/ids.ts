/** The ids of users' frameworks and tasks, which carry what a successor or a gateway must know. */

/** Users' ids hold no control character. */
const MARK = "\u001f";

export const ID_RULE = "1 to 120 characters, with no control character";
export const NAME_RULE = "1 to 100 characters, with no space, slash or control character";

export function isTaskId(id: unknown): id is string {
  return typeof id === "string" && id.length <= 120 && /^[^\p{Cc}\p{Cs}]+$/u.test(id);
}

export function isFrameworkName(name: unknown): name is string {
  return typeof name === "string" && /^[^\s/\p{C}]{1,100}$/u.test(name);
}

/** `USER/NAME`, so that a gateway needs no state to know the owner. Built-in ids have no slash. */
export function ownerOf(framework: string): string | undefined {
  const at = framework.lastIndexOf("/");
  return at < 0 ? undefined : framework.slice(0, at);
}

export interface TaskIdentity {
  readonly id: string;
  readonly isExecutor: boolean;
  /** The executor that it runs in. */
  readonly on: string | null;
}

/** What the master and the agents know a task by. */
export function wireIdOf({ id, isExecutor, on }: TaskIdentity): string {
  return isExecutor || on !== null ? `${id}${MARK}${on ?? ""}` : id;
}

export function identityOf(wireId: string): TaskIdentity {
  const [id = "", on] = wireId.split(MARK);
  return { id, isExecutor: on === "", on: on || null };
}
