import { fragment, linkTo, replace } from "./address.ts";
import { asApiError, keepToken, request, signInProblem, token } from "./api.ts";
import { sentence } from "./format.ts";
import { Store } from "./store.ts";

const LINK_PREFIX = "#sign-in=";
const SESSION_MS = 24 * 3_600_000;
const RETRY_MS = 1000;

export const isSigningIn = new Store(false);
/** How it goes with ending the session that was signed out of. */
export const ending = new Store<"asking" | "failing" | "done" | null>(null);

async function signIn(getCode: () => Promise<string>, ifRefused: string): Promise<void> {
  isSigningIn.set(true);
  try {
    const body = { code: await getCode() };
    const options = { method: "POST", body, bearer: null } as const;
    keepToken((await request<{ token: string }>("sessions", options)).token);
    signInProblem.set(null);
    if (ending.value === "done") ending.set(null);
  } catch (thrown) {
    const error = asApiError(thrown);
    signInProblem.set(error.isPassing ? sentence(error.message) : ifRefused);
  }
  isSigningIn.set(false);
}

/** The token is exchanged for a session, so the browser keeps nothing that lasts. */
export function signInWithToken(bearer: string): Promise<void> {
  const refusal = "The cluster does not know this token.";
  // A header cannot carry anything else, and `fetch` would fail as if the gateway were down.
  if (!/^[!-~]+$/.test(bearer)) return Promise.resolve(signInProblem.set(refusal));
  const mint = () => request<{ code: string }>("sign-in-codes", { method: "POST", bearer });
  return signIn(async () => (await mint()).code, refusal);
}

/** A fragment reaches no server's log, and is out of the address before it is used. */
export function followSignInLinks(): void {
  const follow = (hash: string): void => {
    if (!hash.startsWith(LINK_PREFIX)) return;
    replace(linkTo(""));
    const code = hash.slice(LINK_PREFIX.length);
    void signIn(async () => code, "That link has been used already, or has expired.");
  };
  follow(fragment.value);
  fragment.listen(follow);
}

/** The browser forgets the session at once. The page then tells the cluster, for as long as it takes. */
export async function signOut(): Promise<void> {
  const bearer = token.value;
  signInProblem.set(null);
  ending.set("asking");
  keepToken(null);
  const end = () => request("sessions/current", { method: "DELETE", bearer });
  const mayBeLater = (error: unknown): boolean => asApiError(error).isPassing;
  for (const lastMs = Date.now() + SESSION_MS; Date.now() < lastMs; ) {
    if (!(await end().then(() => false, mayBeLater))) break;
    ending.set("failing");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  ending.set("done");
}
