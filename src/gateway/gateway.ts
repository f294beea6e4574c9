/** The HTTP API. It keeps no state of the cluster's, so any master's gateway serves any request. */
import { address } from "../protocol/address.ts";
import { ensure } from "../protocol/collections.ts";
import type { Joining } from "../protocol/joining.ts";
import { createRequester } from "../runtime/requests.ts";
import { lazily } from "../runtime/retry.ts";
import { Guard, type GuardOptions } from "./access/guard.ts";
import { withJobTokens } from "./access/job-tokens.ts";
import { EventHub } from "./cluster/events.ts";
import { Observer } from "./dashboard/observer.ts";
import { type Deployment, Surveyor } from "./health/survey.ts";
import { type ListenOptions, listen } from "./http/listener.ts";
import type { Services } from "./http/route.ts";
import { Readers } from "./logs/readers.ts";
import { AGENT_PATIENCE_MS, ReadTurns } from "./logs/source.ts";
import { StoredOutput } from "./logs/stored.ts";
import { createRelay } from "./relay/relay.ts";
import { ROUTES } from "./routes/table.ts";
import { openStore, type StoreOptions } from "./store/store.ts";

const KEEP_ALIVE_MS = 60_000;
const HEADERS_TIMEOUT_MS = 60_000;
/** For an image over a slow link. Other bodies have a shorter limit of their own. */
const UPLOAD_TIMEOUT_MS = 6 * 3_600_000;

interface GatewayOptions extends ListenOptions, GuardOptions, StoreOptions {
  readonly makeRoom?: Services["makeRoom"];
  readonly describe: Services["describe"];
  readonly deployment?: Deployment;
  /** Missing where no machine can join. */
  readonly joining?: Joining | undefined;
  readonly rotator?: Services["rotator"];
  /** How long a reader of logs waits for a silent agent. */
  readonly agentPatienceMs?: number;
}

export interface Gateway {
  readonly url: string;
  /** Cuts every connection; clients go on through another gateway. */
  close(): Promise<void>;
}

/** Rejects with the socket's own error, such as EADDRINUSE, if it cannot listen. */
export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const { bus, name, instance, log } = options;
  const listener = await listen(options, {
    keepAliveTimeout: KEEP_ALIVE_MS,
    headersTimeout: HEADERS_TIMEOUT_MS,
    requestTimeout: UPLOAD_TIMEOUT_MS,
  });
  const requesterOf = (suffix: string) =>
    createRequester(bus, address("gateway", name, instance + suffix));
  const requester = requesterOf("");
  const keyring = withJobTokens(options.keyring, requester);
  const guard = new Guard({ ...options, keyring }, listener.anonymous);
  const store = openStore(options, address("gateway", name, `${instance}-store`), requester);
  const shared = {
    url: listener.url,
    requester,
    observer: new Observer(requester, options),
    surveyor: new Surveyor({
      bus,
      self: address("gateway", name, `${instance}-roll`),
      requester,
      deployment: options.deployment,
    }),
    owners: new Map(),
    events: new EventHub(bus),
    readers: new Readers(),
    blobs: options.blobs,
    quotas: store.quotas,
    storedOutput: new StoredOutput(options.blobs),
    makeRoom: options.makeRoom,
    uploads: new Set(),
    agentPatienceMs: options.agentPatienceMs ?? AGENT_PATIENCE_MS,
    describe: options.describe,
    joining: options.joining,
    rotator: options.rotator,
  };
  const byUser = new Map<string, Services>();
  const servicesFor = (user: string): Services =>
    ensure(byUser, user, () => ({
      ...shared,
      readTurns: new ReadTurns(),
      logRequester: requesterOf(`-logs${byUser.size}`),
    }));
  // Hono's adapter loads Node's fetch and HTTP/2, which a master's start need not wait for.
  const loadListener = lazily(async () => {
    const { createListener } = await import("./http/serve.ts");
    return createListener(ROUTES, { servicesFor, guard, log });
  });
  listener.server.on("request", (request, response) => {
    loadListener().then(
      // Nothing would release the limits of a caller who has hung up meanwhile.
      (serve) => request.socket.destroyed || serve(request, response),
      (err: unknown) => {
        log.error({ err }, "cannot load the API");
        response.destroy();
      },
    );
  });
  const relay = createRelay({ bus, guard, log });
  listener.server.on("upgrade", relay.upgrade);

  let closed: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    const saved = shared.observer.close();
    relay.close();
    store.close();
    await Promise.all([listener.close(), saved]);
    guard.auditor.close();
    requester.close();
    for (const { logRequester } of byUser.values()) logRequester.close();
  };
  return { url: listener.url, close: () => (closed ??= close()) };
}
