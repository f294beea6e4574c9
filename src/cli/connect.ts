import { Api } from "../client/api.ts";
import { requireCluster } from "../client/locate.ts";
import { TokenApi } from "../client/tokens.ts";
import type { CommonFlags } from "./flags.ts";

export async function connect({ url }: CommonFlags): Promise<Api> {
  return new Api(await requireCluster({ url }));
}

export async function connectForTokens({ url }: CommonFlags): Promise<TokenApi> {
  return new TokenApi(await requireCluster({ url }));
}
