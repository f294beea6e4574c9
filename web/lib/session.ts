import { fragment, linkTo, replace } from "./address.ts";
import { asApiError, keepToken, request, signInProblem, token } from "./api.ts";
import { sentence } from "./format.ts";
import { Store } from "./store.ts";

const LINK_PREFIX = "#sign-in=";

export const isSigningIn = new Store(false);

async function signIn(getCode: () => Promise<string>, ifRefused: string): Promise<void> {
  isSigningIn.set(true);
  try {
    const body = { code: await getCode() };
    const options = { method: "POST", body, bearer: null } as const;
    keepToken((await request<{ token: string }>("sessions", options)).token);
    signInProblem.set(null);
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

export async function signOut(): Promise<void> {
  const bearer = token.value;
  signInProblem.set(null);
  keepToken(null);
  // The browser has forgotten it either way, and it expires by itself.
  await request("sessions/current", { method: "DELETE", bearer }).catch(() => {});
}
