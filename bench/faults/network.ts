/**
 * Test hosts: network namespaces on a bridge, which is in a namespace too, so nothing here touches
 * the machine's own network. None has a name, so each goes when its last process does.
 */
import { type ChildProcess, execFile, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readlinkSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const RELAY = fileURLToPath(new URL("./relay.mjs", import.meta.url));
export const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;

function namespaceOf(pid: number | string): string | undefined {
  try {
    return readlinkSync(`/proc/${pid}/ns/net`);
  } catch {
    return undefined;
  }
}

export class Host {
  readonly name: string;
  readonly address: string;
  /** Keeps the namespace, and ends when this process does, however that happens. */
  readonly #keeper: ChildProcess;
  #namespace: string | undefined;
  #relay: ChildProcess | undefined;
  #rules = 0;

  constructor(name: string, address: string) {
    this.name = name;
    this.address = address;
    this.#keeper = spawn("unshare", ["--net", "sh", "-c", "echo; exec cat"], { detached: true });
  }

  get pid(): number {
    return this.#keeper.pid ?? 0;
  }

  async created(): Promise<void> {
    await Promise.race([
      once(this.#keeper.stdout ?? this.#keeper, "data"),
      once(this.#keeper, "exit"),
    ]);
    const namespace = namespaceOf(this.pid);
    if (namespace === undefined || namespace === namespaceOf("self")) {
      throw new Error("Cannot create a network namespace: this benchmark needs root.");
    }
    this.#namespace = namespace;
  }

  /** Detached, so that Ctrl-C reaches only the benchmark, which then ends things in order. */
  spawn(command: readonly string[], options: SpawnOptions): ChildProcess {
    return spawn("nsenter", this.#enter(command), { detached: true, ...options });
  }

  async run(command: readonly string[], env: NodeJS.ProcessEnv = { PATH }): Promise<string> {
    return (await promisify(execFile)("nsenter", this.#enter(command), { env })).stdout;
  }

  /** Drops packets from `others`, and to them too unless `oneWay`. Returns the undoing. */
  async cut(others: readonly Host[], oneWay = false): Promise<() => Promise<unknown>> {
    const table = `table ip cut${this.#rules++}`;
    const addresses = others.map((other) => other.address).join(", ");
    const chain = (hook: string, field: string): string =>
      `chain ${hook} { type filter hook ${hook} priority 0; ip ${field} { ${addresses} } drop; };`;
    const chains = chain("input", "saddr") + (oneWay ? "" : chain("output", "daddr"));
    await this.run(["nft", `${table} { ${chains} }`]);
    return () => this.run(["nft", `delete ${table}`]);
  }

  /** A URL on this machine's loopback for what the host reaches at `host:port`. */
  async expose(host: string, port: number): Promise<string> {
    this.#relay ??= this.spawn([process.execPath, RELAY], {
      env: { PATH },
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    const listener = createServer().listen(0, "127.0.0.1");
    await once(listener, "listening");
    const outer = (listener.address() as AddressInfo).port;
    this.#relay.send({ host, port }, listener);
    await once(this.#relay, "message");
    listener.close();
    return `http://127.0.0.1:${outer}`;
  }

  /** Everything that runs on the host, but its keeper and relay. */
  processes(): number[] {
    if (this.#namespace === undefined) return [];
    return readdirSync("/proc")
      .filter((name) => /^\d+$/.test(name) && namespaceOf(name) === this.#namespace)
      .map(Number)
      .filter((pid) => pid !== this.pid && pid !== this.#relay?.pid);
  }

  /** A namespace's number is used again once it has gone, so the host forgets it. */
  close(): void {
    this.#namespace = undefined;
    this.#relay?.kill("SIGKILL");
    this.#keeper.kill("SIGKILL");
  }

  #enter(command: readonly string[]): string[] {
    if (this.#namespace === undefined) throw new Error(`The host ${this.name} is gone.`);
    return ["--target", String(this.pid), "--net", ...command];
  }
}

export class Network {
  readonly hosts: readonly Host[];
  readonly #hub = new Host("hub", "");
  /** Resolves once every host can reach every other. */
  readonly connected: Promise<void>;

  constructor(names: readonly string[]) {
    this.hosts = names.map((name, index) => new Host(name, `10.77.0.${index + 1}`));
    this.connected = this.#connect();
  }

  close(): void {
    for (const host of [...this.hosts, this.#hub]) host.close();
  }

  async #connect(): Promise<void> {
    await Promise.all([this.#hub, ...this.hosts].map((host) => host.created()));
    const ip = (host: Host, ...lines: string[]): Promise<string> =>
      host.run(["sh", "-ec", lines.map((line) => `ip ${line}`).join("\n")]);
    await this.#hub.run(["nft", "list", "tables"]).catch(() => {
      throw new Error("This benchmark needs `nft`: install nftables.");
    });
    await ip(this.#hub, "link add hub up type bridge");
    const plugIn = async (host: Host): Promise<void> => {
      const pair = `type veth peer name eth0 netns ${host.pid}`;
      await ip(this.#hub, `link add ${host.name} up master hub ${pair}`);
      const address = `address add ${host.address}/24 dev eth0`;
      await ip(host, "link set lo up", address, "link set eth0 up");
    };
    await Promise.all(this.hosts.map(plugIn));
  }
}
