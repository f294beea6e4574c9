/**
 * The server's side of version 1 of the Process Management Interface, by which the ranks of an MPICH
 * program find each other. Each sends lines of `key=value` words over its socket, and waits for one.
 */
import { runsOf } from "./allocation.ts";

const MAX_NAME = 256;
const MAX_KEY = 64;
const MAX_VALUE = 1024;
const MAX_LINE = 4096;
const MAX_KEYS = 200_000;

export interface PmiPeers {
  send(rank: number, line: string): void;
  /** The world cannot go on, and would wait for ever if it were not ended. */
  abort(why: string, exitCode?: number): void;
}

type Words = Readonly<Record<string, string | undefined>>;

export class PmiServer {
  readonly #name: string;
  readonly #size: number;
  readonly #peers: PmiPeers;
  readonly #values = new Map<string, string>();
  readonly #unfinished = new Map<number, string>();
  /** Between their `init` and their `finalize`. */
  readonly #joined = new Set<number>();
  readonly #atBarrier = new Set<number>();
  #firstExited: number | undefined;

  /** `nodes` has the node of each rank. */
  constructor(name: string, nodes: readonly number[], peers: PmiPeers) {
    this.#name = name;
    this.#size = nodes.length;
    this.#peers = peers;
    const mapping = mappingOf(nodes);
    // Without it, MPICH compares the names of hosts.
    if (mapping.length < MAX_VALUE - MAX_NAME) this.#values.set("PMI_process_mapping", mapping);
  }

  hear(rank: number, bytes: Uint8Array): void {
    const text = (this.#unfinished.get(rank) ?? "") + Buffer.from(bytes).toString("latin1");
    const lines = text.split("\n");
    this.#unfinished.set(rank, (lines.pop() ?? "").slice(-MAX_LINE));
    for (const line of lines) {
      const words = Array.from(line.matchAll(/([^ =]+)=([^ ]*)/g), ([, key, value]) => [
        key,
        value,
      ]);
      const answer = this.#answer(rank, Object.fromEntries(words));
      if (answer !== undefined) this.#peers.send(rank, `cmd=${answer}\n`);
    }
  }

  exited(rank: number, hasFailed: boolean): void {
    this.#firstExited ??= rank;
    if (hasFailed && this.#joined.has(rank))
      this.#peers.abort(`task ${rank} ended without MPI_Finalize`);
    else this.#checkBarrier();
  }

  #answer(rank: number, { cmd, mcmd, key = "", value = "", ...rest }: Words): string | undefined {
    switch (cmd ?? mcmd) {
      case undefined:
        return undefined;
      case "init":
        if (rest.pmi_version !== "1") {
          return void this.#peers.abort(
            `task ${rank} needs version ${rest.pmi_version} of PMI, and srun has version 1`,
          );
        }
        this.#joined.add(rank);
        return "response_to_init pmi_version=1 pmi_subversion=1 rc=0";
      case "get_maxes":
        return `maxes kvsname_max=${MAX_NAME} keylen_max=${MAX_KEY} vallen_max=${MAX_VALUE}`;
      case "get_appnum":
        return "appnum appnum=0";
      case "get_my_kvsname":
        return `my_kvsname kvsname=${this.#name}`;
      case "get_universe_size":
        return `universe_size size=${this.#size}`;
      case "put":
        if (this.#values.size >= MAX_KEYS || key.length + value.length > MAX_KEY + MAX_VALUE) {
          return "put_result rc=-1 msg=no_room";
        }
        this.#values.set(key, value);
        return "put_result rc=0 msg=success";
      case "get":
        if (!this.#values.has(key)) return "get_result rc=-1 msg=key_not_found value=unknown";
        return `get_result rc=0 msg=success value=${this.#values.get(key)}`;
      case "barrier_in":
        this.#atBarrier.add(rank);
        return void this.#checkBarrier();
      case "finalize":
        this.#joined.delete(rank);
        return "finalize_ack";
      case "abort":
        return void this.#peers.abort(
          `task ${rank} called MPI_Abort`,
          Number(rest.exitcode) & 0xff,
        );
      default:
        return void this.#peers.abort(`task ${rank} asks PMI for ${cmd ?? mcmd}, which srun lacks`);
    }
  }

  #checkBarrier(): void {
    if (this.#atBarrier.size === this.#size) {
      for (const rank of this.#atBarrier) this.#peers.send(rank, "cmd=barrier_out\n");
      this.#atBarrier.clear();
    } else if (this.#atBarrier.size > 0 && this.#firstExited !== undefined) {
      this.#peers.abort(`task ${this.#firstExited} ended while others waited for it in MPI`);
    }
  }
}

/** Blocks of first node, number of nodes and ranks on each, as in `(vector,(0,2,4))`. */
function mappingOf(nodes: readonly number[]): string {
  const blocks: [first: number, count: number, ranks: number][] = [];
  for (const [node, ranks] of runsOf(nodes)) {
    const last = blocks.at(-1);
    if (last && last[0] + last[1] === node && last[2] === ranks) last[1] += 1;
    else blocks.push([node, 1, ranks]);
  }
  return `(vector,${blocks.map((block) => `(${block.join()})`).join()})`;
}
