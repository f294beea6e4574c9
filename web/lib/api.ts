/** Requests to the gateway that served the page. Paths are relative, so a proxy may add a prefix. */
import { Store } from "./store.ts";

const TOKEN_KEY = "allot.session";
/** Longer than a gateway waits for the cluster, so that its own explanation comes first. */
const TIMEOUT_MS = 15_000;

export class ApiError extends Error {
  /** The gateway's code, or `unreachable`. */
  readonly code: string;

  constructor(code: string, message: string) {
    const [, who] = /^(master|batch framework): no answer to /.exec(message) ?? [];
    super(who ? `the ${who === "master" ? who : "scheduler"} does not answer` : message);
    this.code = code;
  }

  /** Whether the same request may well succeed later. */
  get isPassing(): boolean {
    return ["unreachable", "unavailable", "full", "internal"].includes(this.code);
  }
}

export function asApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  return new ApiError("unreachable", "the gateway does not answer");
}

function storedToken(): string | null {
  try {
    return localStorage.getItem(TOKEN_KEY);
  } catch {
    return null;
  }
}

/** Not a cookie, which every other port of this host would be sent too. */
export const token = new Store(storedToken());
addEventListener("storage", () => token.set(storedToken()));

/** Why the person has to sign in, if there is more to say than that they have not. */
export const signInProblem = new Store<string | null>(null);

export function keepToken(value: string | null): void {
  token.set(value);
  try {
    if (value === null) localStorage.removeItem(TOKEN_KEY);
    else localStorage.setItem(TOKEN_KEY, value);
  } catch {
    // Where storage is refused, the session lasts as long as the page.
  }
}

interface Options {
  readonly method?: "POST" | "DELETE";
  readonly body?: object;
  /** Tells a repeated request from a second one. */
  readonly key?: string;
  readonly signal?: AbortSignal;
  /** In place of the session's. */
  readonly bearer?: string | null;
}

/** Resolves with a successful response, its body unread. */
export async function open(path: string, options: Options): Promise<Response> {
  const { method, body, key, signal, bearer = token.value } = options;
  const response = await fetch(`v1/${path}`, {
    method,
    signal,
    body: body && JSON.stringify(body),
    headers: {
      ...(bearer && { authorization: `Bearer ${bearer}` }),
      ...(key && { "idempotency-key": key }),
      ...(body && { "content-type": "application/json" }),
    },
  });
  if (response.ok) return response;
  const { error }: { error: { code: string; message: string } } = await response.json();
  if (response.status === 401 && bearer !== null && bearer === token.value) {
    signInProblem.set("Your session has ended. Sign in again.");
    keepToken(null);
  }
  throw new ApiError(error.code, error.message);
}

export async function request<Result>(path: string, options: Options = {}): Promise<Result> {
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  const signal = options.signal ? AbortSignal.any([options.signal, timeout]) : timeout;
  try {
    return await (await open(path, { ...options, signal })).json();
  } catch (error) {
    throw asApiError(error);
  }
}
