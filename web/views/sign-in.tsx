import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { signInProblem } from "../lib/api.ts";
import { ending, signInWithToken } from "../lib/session.ts";
import { useStore } from "../lib/store.ts";
import { useTitle } from "../parts/basics.tsx";

const ENDINGS = {
  asking: "Ending your session…",
  failing:
    "This browser has forgotten your session, but could not end it, as the cluster does not answer. This page keeps trying while it is open. Otherwise the session lasts until it expires, within 24 hours.",
  done: "You have signed out, and your session has ended.",
};

export function SignIn({ isBusy }: { isBusy: boolean }): VNode {
  const problem = useStore(signInProblem);
  const end = useStore(ending);
  const field = useRef<HTMLInputElement>(null);
  useTitle("Sign in");

  function onSubmit(event: Event): void {
    event.preventDefault();
    if (!isBusy) void signInWithToken(field.current?.value.trim() ?? "");
  }

  return (
    <main class="sign-in">
      <span class="brand">
        <img src="assets/icon.svg" alt="" />
        allot
      </span>
      <form class="panel" onSubmit={onSubmit}>
        <h1>Sign in</h1>
        {end && (
          <p class={end === "failing" ? "problem" : "note"} role="status">
            {ENDINGS[end]}
          </p>
        )}
        {problem && !isBusy && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <p>Run this in a terminal, and open the link that it prints.</p>
        <pre>allot status</pre>
        <label for="token">Or paste a token</label>
        <div class="tools">
          <input id="token" ref={field} type="password" autocomplete="off" required />
          <button type="submit" class="button primary" aria-busy={isBusy}>
            Sign in
          </button>
        </div>
      </form>
    </main>
  );
}
