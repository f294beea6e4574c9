/** Lets in the tokens of running tasks, beside those of the keyring. Only the scheduler knows them. */
import { BATCH } from "../../protocol/address.ts";
import { JOB_TOKEN_PREFIX } from "../../protocol/tokens.ts";
import type { Requester } from "../../runtime/requests.ts";
import { ANSWER_TIMEOUT_MS } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import type { Caller, Keyring } from "./auth.ts";

/** A stream or a wait ends within this long of its task. */
const RECHECK_MS = 5000;
/** Anyone can send what looks like such a token, and must not take all of the gateway's requests. */
const MAX_LOOKUPS = 2000;
const MAX_TOKEN_LENGTH = 200;

export function withJobTokens(keyring: Keyring, requester: Requester): Keyring {
  const secrets = new WeakMap<Caller, string>();
  let lookups = 0;

  async function identify(token: string): Promise<Caller> {
    if (lookups >= MAX_LOOKUPS)
      throw new HttpError("unavailable", "too many tokens of tasks are being checked");
    lookups += 1;
    const request = { type: "identifyTask", token: token.slice(0, MAX_TOKEN_LENGTH) } as const;
    const answer = await requester.request(BATCH, request, { timeoutMs: ANSWER_TIMEOUT_MS });
    lookups -= 1;
    if ("refusal" in answer) {
      const { code, message } = answer.refusal;
      throw new HttpError(code === "forbidden" ? "unauthorized" : "unavailable", message);
    }
    const { user, ...job } = answer.result;
    // Else someone who was put out could keep jobs going for ever, each submitting the next.
    const own = await keyring.findToken(user, job.role);
    if (own === undefined) {
      const problem = `${user} no longer has a token that may use the role ${job.role}`;
      throw new HttpError("unauthorized", `job ${job.id} cannot call the cluster, as ${problem}`);
    }
    const caller = { user, admin: false, roles: [job.role], token: own, job };
    secrets.set(caller, token);
    return caller;
  }

  return {
    authenticate: (secret) =>
      secret.startsWith(JOB_TOKEN_PREFIX) ? identify(secret) : keyring.authenticate(secret),
    findToken: (user, role) => keyring.findToken(user, role),
    watch(caller, end) {
      const secret = secrets.get(caller);
      if (secret === undefined) return keyring.watch(caller, end);
      let timer: NodeJS.Timeout | undefined;
      const recheck = (): void =>
        void identify(secret).catch((why: HttpError) => {
          if (timer === undefined || why.code !== "unauthorized") return;
          stop();
          end(why);
        });
      const stop = (): void => {
        clearInterval(timer);
        timer = undefined;
        unwatch();
      };
      // Its user may have another token that will do.
      const unwatch = keyring.watch(caller, recheck);
      timer = setInterval(recheck, RECHECK_MS).unref();
      return stop;
    },
    close: () => keyring.close(),
  };
}
