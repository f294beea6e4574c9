/** A master's part in the cluster's keys, where those are the cluster's own. */
import type { Rotator } from "../../gateway/rotator.ts";
import type { Joining } from "../../protocol/joining.ts";
import { lazily } from "../../runtime/retry.ts";
import { joiningFor } from "../trust/admission.ts";
import { AccountsKeeper, type KeeperPorts } from "./accounts-keeper.ts";

export interface KeyKeeping {
  readonly joining: Joining | undefined;
  readonly rotator: Rotator;
  close(): void;
}

export function keepKeys(ports: KeeperPorts, credentialLifetimeMs?: number): KeyKeeping {
  const accounts = new AccountsKeeper(ports);
  // It needs the library for certificates, which a master's start must not wait for.
  const load = lazily(
    async () => new (await import("./rotator.ts")).MasterRotator(ports, accounts),
  );
  return {
    joining: joiningFor(ports.dir, credentialLifetimeMs, (token) => accounts.untilLetIn(token)),
    rotator: {
      show: async (call) => (await load()).show(call),
      rotate: async (call, request) => (await load()).rotate(call, request),
      showOwn: async (call) => (await load()).showOwn(call),
      obey: async (call, order) => (await load()).obey(call, order),
    },
    close: () => accounts.close(),
  };
}
