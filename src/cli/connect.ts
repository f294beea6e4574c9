import { Api } from "../client/api.ts";
import { requireCluster } from "../client/locate.ts";
import { TokenApi } from "../client/tokens.ts";
import { showTransfers } from "./display/transfers.ts";
import type { CommonFlags } from "./flags.ts";

export async function connect({ url }: CommonFlags): Promise<Api> {
  return Object.assign(new Api(await requireCluster({ url })), { onTransfer: showTransfers() });
}

export async function connectForTokens({ url }: CommonFlags): Promise<TokenApi> {
  return new TokenApi(await requireCluster({ url }));
}
