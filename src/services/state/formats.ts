/** The JSON files of a state folder, and what a join file holds. */
import * as z from "zod";
import { StoredFormat } from "../../protocol/stored-format.ts";
import type { AgentOptions, UpOptions } from "../settings/options.ts";

const [number, text, flag] = [z.number(), z.string(), z.boolean()];
const count = z.int().nonnegative();
const amounts = z.record(text, number);

/** So that an option cannot be added or renamed without a thought for the files that hold it. */
type FieldFor<Options> = Record<keyof Options, z.ZodType>;

const sharedV1 = {
  name: text,
  nats: text,
  host: text,
  allowPlaintext: flag,
  cpus: number,
  mem: number,
  anyUser: flag,
  healthCheck: text,
};

const upOptionsV1 = {
  ...sharedV1,
  agents: count,
  masters: count.positive(),
  embedded: flag,
  listen: text,
  port: count,
  mesosPort: number,
  mesosNoAuth: flag,
  allowAnonymous: flag,
  credentialLifetimeMs: number,
  maxRequestsPerSecond: number,
  maxRequestsAtOnce: number,
  maxStreams: number,
  maxFrameworks: number,
  policy: z.enum(["default", "fcfs", "easy", "ubis"]),
  offerTimeoutMs: number,
  agentLostAfterMs: number,
  priorityWeights: z.tuple([number, number, number, number, number, number, number]).readonly(),
  maxLostWorkMs: number,
  interactiveShare: number,
  localityWaitMs: number,
  notifyCommand: text,
  fileQuotaBytes: number,
} satisfies FieldFor<UpOptions>;

const agentOptionsV1 = {
  ...sharedV1,
  joinFile: text,
  gpus: number,
  gpuType: text,
  imageCacheBytes: number,
  resources: amounts,
  attributes: z.record(text, text),
  lanes: z.array(z.object({ resources: amounts, maxDurationMs: number })).readonly(),
} satisfies FieldFor<AgentOptions>;

export const clusterFormat = StoredFormat.of(
  "cluster.json",
  z.object({
    bus: z.enum(["nats", "embedded"]),
    /** False where someone else runs the NATS server. */
    ownsNats: flag,
    /** Set by `init`, which wrote its nats.conf: the machine that the folder is for. */
    host: text.optional(),
    /** The URL that each master last served, by name. */
    gateways: z.record(text, text),
    /** The same in order of name. Clients read only this, by themselves: see client/locate.ts. */
    urls: z.array(text),
    /** What `up` was last given. */
    settings: z.object(upOptionsV1).partial().required({ agents: true, masters: true, port: true }),
  }),
);

const busV1 = z.object({
  servers: z.array(text),
  /** The cluster's, from which all its users' keys derive. Other servers take a password. */
  secret: text.optional(),
  user: text.optional(),
  password: text.optional(),
});
export const busFormat = StoredFormat.of("bus.json", busV1);

export const storeKeyFormat = StoredFormat.of("store.key", z.object({ key: z.hex().length(64) }));

function rotationOf<Key extends z.ZodType>(key: Key) {
  const state = z.enum(["trusting", "switching", "retiring", "steady"]);
  return z.object({ generation: count, state, newest: key, previous: key.optional() }).optional();
}

/** The keys that have been rotated, or are being. */
export const keysFormat = StoredFormat.of(
  "keys.json",
  z.object({
    bus: rotationOf(text),
    ca: rotationOf(z.object({ cert: text, key: text, links: z.array(text).readonly().optional() })),
  }),
);

export const agentTokensFormat = StoredFormat.of(
  "agent-tokens.json",
  z.object({ ids: z.array(text) }),
);

/** `bus` is set where the agent was told to use another than the folder's. */
export const agentSettingsFormat = StoredFormat.of(
  "an agent's settings",
  z.object({ ...agentOptionsV1, bus: busV1 }).partial(),
);

/** `tlsKey` is in PEM. */
export const agentKeysFormat = StoredFormat.of(
  "an agent's keys",
  z.object({ seed: z.hex().length(64), tlsKey: text }),
);

export const issuedFormat = StoredFormat.of(
  "a joined agent's credentials",
  z.object({
    agentId: text,
    servers: z.array(text),
    gateways: z.array(text),
    busJwt: text,
    blobsJwt: text,
    certificate: text.optional(),
    lifetimeMs: number,
    /** The join file's. `authorities` takes its place for as long as the file holds `token`. */
    ca: text.optional(),
    authorities: text.optional(),
    token: text.optional(),
    generations: z.object({ ca: count, bus: count }).optional(),
    /** By this machine's clock. */
    untilMs: number,
  }),
);

export const joinFileFormat = StoredFormat.of(
  "a join file",
  z.object({
    gateways: z.array(z.url({ protocol: /^https?$/ })).min(1),
    /** In PEM. A cluster without TLS has none. */
    ca: text.optional(),
    secret: text.regex(/^[!-~]+$/),
  }),
);
