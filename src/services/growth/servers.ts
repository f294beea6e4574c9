/** The NATS servers of a growth: those on other machines, and two of its own that no service can find. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { LOOPBACK } from "../../host/images/network.ts";
import { messageOf, silentLogger } from "../../runtime/log.ts";
import { type NatsConnection, NatsUnreachable } from "../../runtime/nats/connection.ts";
import { retry } from "../../runtime/retry.ts";
import { memberEnvironment, probePort } from "../local/nats-server.ts";
import { ServiceError } from "../settings/options.ts";
import { logFile } from "../state/folder.ts";
import type { Account } from "../trust/accounts.ts";
import { connectAs } from "../trust/connecting.ts";
import { credentialsOf } from "../trust/credentials.ts";
import { askServers } from "../trust/system.ts";
import { knownIn } from "./known.ts";

const AGAIN_MS = 100;
/** A server reads all of its store before it listens. */
const START_MS = 300_000;
/** It ends when its input does, so that it cannot outlive a command that is killed. */
const TIED = 'exec 3<&0; "$@" & server=$!; { read -r _ <&3; kill -INT $server; } & wait $server';

export function connectOwner(dir: string, servers: readonly string[], account: Account = "bus") {
  const credentials = credentialsOf(
    dir,
    { kind: "owner" },
    { ...knownIn(dir).access, servers: [...servers] },
  );
  return connectAs(credentials, account, "allot grow", silentLogger);
}

/** Repeats `attempt` for up to `patienceMs`. A ServiceError is final. */
export function patiently<Result>(patienceMs: number, attempt: () => Promise<Result>) {
  const giveUpAtMs = performance.now() + patienceMs;
  return retry(attempt, (error) =>
    error instanceof ServiceError || performance.now() > giveUpAtMs ? undefined : AGAIN_MS,
  );
}

export interface PrivateServer {
  readonly url: string;
  stop(): Promise<void>;
}

/** It takes clients on loopback, at a port of its own, whatever `configuration` says. */
export async function startPrivateServer(
  dir: string,
  binary: string,
  configuration: string,
): Promise<PrivateServer> {
  const port = await probePort(0);
  const log = logFile(dir, "nats", "grow");
  const output = openSync(log, "a", 0o600);
  const command = [binary, "-c", configuration, "-a", LOOPBACK, "-p", String(port)];
  const child = spawn("/bin/sh", ["-c", TIED, "sh", ...command], {
    cwd: dir,
    env: { ...process.env, ...memberEnvironment(binary) },
    stdio: ["pipe", output, output],
  });
  closeSync(output);
  const exited = once(child, "exit");
  const url = `tls://${LOOPBACK}:${port}`;
  const stop = async (): Promise<void> => {
    child.stdin?.destroy();
    await exited;
  };
  const answers = async (): Promise<void> => {
    if (child.exitCode !== null) {
      throw new ServiceError("failed", `nats-server could not start. See ${log}`);
    }
    const connection = await connectOwner(dir, [url]).catch((error: unknown) => {
      throw error instanceof NatsUnreachable ? error : new ServiceError("failed", messageOf(error));
    });
    await connection.close();
  };
  await patiently(START_MS, answers).catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  return { url, stop };
}

interface Report {
  readonly meta_cluster?: { readonly leader?: string };
  readonly account_details?: readonly {
    readonly stream_detail?: readonly {
      readonly name: string;
      readonly state: { readonly messages: number; readonly last_seq: number };
    }[];
  }[];
}

export interface Holdings {
  readonly knowsLeader: boolean;
  readonly streams: ReadonlyMap<string, { readonly messages: number; readonly last_seq: number }>;
}

/** What each server that answers has on its own disk, by its name. */
export async function holdingsOf(system: NatsConnection): Promise<Map<string, Holdings>> {
  const question = JSON.stringify({ accounts: true, streams: true });
  const answers = await askServers<Report>(system, "$SYS.REQ.SERVER.PING.JSZ", question, 3);
  return new Map(
    answers.map(({ server, data }) => {
      const streams = (data?.account_details ?? []).flatMap((each) => each.stream_detail ?? []);
      const holdings = {
        knowsLeader: Boolean(data?.meta_cluster?.leader),
        streams: new Map(streams.map(({ name, state }) => [name, state])),
      };
      return [server.name, holdings];
    }),
  );
}
