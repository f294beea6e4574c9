/** Machines for docs/deploying.md: each has its own network, name, /etc, /var/lib and homes. */
import {
  chmodSync,
  chownSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { type Host, Network, PATH } from "../../bench/faults/network.ts";
import type { Api } from "../../src/client/api.ts";
import { unlessItThrows } from "../../src/protocol/errors.ts";
import { killLeftovers } from "../../src/services/wiring/leftovers.ts";
import { allotBin, ROOT } from "../support/cluster.ts";
import { tempDir, until } from "../support/wait.ts";

const ANN = 61234;

/** Between folders, as every machine's are under LAB. */
const SCP = `#!/bin/bash
to=\${!#}; login=\${to%%:*}; user=root
[[ $login = *@* ]] && user=\${login%@*}
path=\${to#*:}; path=$LAB/\${login#*@}/\${path:-$user}
cp "\${@:1:$#-1}" "\${path/\\/var\\/lib/lib}" && chown -R $user "\${path/\\/var\\/lib/lib}"
`;

/** A login that stays open, so that variables and background jobs last. */
class Shell {
  readonly #child;
  #out = "";
  #err = "";
  /** The pid of each line that was left running. */
  readonly jobs = new Map<string, number>();

  constructor(host: Host, user: string, root: string, path: string) {
    const own = join(root, host.name);
    const home = join(own, user);
    const setUp = `hostname ${host.name}
      mount --bind ${own}/lib /var/lib
      for file in hosts passwd; do mount --bind ${root}/$file /etc/$file; done
      exec setpriv --reuid ${user} --regid ${user === "root" ? 0 : ANN} --clear-groups bash`;
    const env = { PATH: path, HOME: home, LAB: root };
    const command = ["unshare", "--mount", "--uts", "sh", "-ec", setUp];
    this.#child = host.spawn(command, { cwd: home, env });
    this.#child.stdout.on("data", (chunk) => (this.#out += chunk));
    this.#child.stderr.on("data", (chunk) => (this.#err += chunk));
  }

  /** Returns what it printed, and throws unless it succeeded. */
  async type(line: string): Promise<string> {
    this.#out = this.#err = "";
    this.#child.stdin.write(`{ ${line}\n} < /dev/null; echo "ended $? $!"\n`);
    const ended = () => /^(.*)ended (\d+) (\d*)\n$/s.exec(this.#out);
    const [, out, code, pid] = await until(ended, line, 100_000).catch((error) => {
      throw new Error(`${error.message}\n${this.#err}`);
    });
    if (code !== "0") throw new Error(`${line}: exit ${code}\n${this.#err}`);
    if (line.endsWith("&")) this.jobs.set(line, Number(pid));
    return out;
  }
}

export async function labOf(names: string[], natsServer: string) {
  const root = tempDir();
  chmodSync(root, 0o755);
  const network = new Network(names);
  const host = (name: string) => network.hosts[names.indexOf(name)];
  const shells = new Map<string, Shell>();
  onTestFinished(async ({ task }) => {
    const running = () => network.hosts.flatMap((each) => each.processes());
    await until(() => {
      for (const pid of running()) process.kill(pid, "SIGKILL");
      return running().length === 0;
    }, "the machines to stop");
    network.close();
    for (const name of names) killLeftovers(join(root, name, "lib/allot-agent/agents", name));
    if (task.result?.state === "fail") console.error(logsIn(root));
  });
  await network.connected;

  const save = (path: string, text: string) =>
    writeFileSync(join(root, path), text, { mode: 0o755 });
  for (const name of names) {
    for (const sub of ["lib", "root", "ann"]) mkdirSync(join(root, name, sub), { recursive: true });
    chownSync(join(root, name, "ann"), ANN, ANN);
  }
  const addresses = network.hosts.map(({ address, name }) => `${address} ${name}\n`);
  save("hosts", `127.0.0.1 localhost\n${addresses.join("")}`);
  save("passwd", `root:x:0:0::/:/bin/sh\nann:x:${ANN}:${ANN}::/:/bin/sh\n`);
  mkdirSync(join(root, "bin"));
  // A copy, as the build may be in a folder that only root can enter.
  cpSync(dirname(allotBin()), join(root, "dist"), { recursive: true });
  save("package.json", '{ "type": "module" }');
  symlinkSync(join(ROOT, "node_modules"), join(root, "node_modules"));
  save("bin/allot", `#!/bin/sh\nexec '${process.execPath}' '${root}/dist/allot.js' "$@"\n`);
  save("bin/scp", SCP);
  const path = `${root}/bin:${dirname(natsServer)}:${PATH}`;

  function shell(name: string, user = "root"): Shell {
    const login = `${user}@${name}`;
    if (!shells.has(login)) shells.set(login, new Shell(host(name), user, root, path));
    return shells.get(login);
  }

  /** Types the commands of the sections whose headings match, and returns how many there were. */
  async function follow(headings: RegExp): Promise<number> {
    const blocks = readFileSync(join(ROOT, "docs/deploying.md"), "utf8")
      .split(/^## /m)
      .filter((section) => headings.test(section))
      .flatMap((section) => [...section.matchAll(/^```console\n(.*?)^```/gms)]);
    const examples = blocks.flatMap(([, block]) => block.split(/^(?=\w+@)/m));
    for (const example of examples) {
      const [, user, where, line, shown] = /^(\w+)@(\S+)[#$] (.*?)\n(.*)$/s.exec(example);
      for (const name of names.filter((each) => new RegExp(`^${where}$`).test(each))) {
        const printed = await shell(name, user).type(line);
        if (shown) expect(printed, line).toBe(shown);
      }
    }
    return examples.length;
  }

  /** It says no goodbye, and refuses no connection. */
  async function powerOff(name: string): Promise<void> {
    await host(name).run(["ip", "link", "set", "eth0", "down"]);
    for (const pid of host(name).processes()) unlessItThrows(() => process.kill(pid, "SIGKILL"));
  }

  return { root, host, shell, follow, powerOff };
}

/** Keeps two short jobs under way. Each notes its id in `ran`. */
export function startLoad(api: Api, fields: { cwd: string }) {
  const acknowledged: string[] = [];
  const states: string[] = [];
  let isWanted = true;
  const lane = async () => {
    const command = "echo $ALLOT_JOB_ID >> ran; sleep 0.2";
    while (isWanted) {
      const { id } = await api.submit({ command, cpus: 0.1, ...fields });
      acknowledged.push(id);
      states.push((await api.waitJob(id)).state);
    }
  };
  const lanes = Promise.all([lane(), lane()]);
  return {
    /** Until a job that was submitted after this call has ended. */
    flows() {
      const enough = acknowledged.length + 2;
      return Promise.race([lanes, until(() => states.length >= enough, "jobs to run")]);
    },
    async stop() {
      isWanted = false;
      await lanes;
      return { acknowledged, states };
    },
  };
}

function logsIn(root: string): string {
  return readdirSync(root, { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".log"))
    .map((path) => `--- ${path}\n${readFileSync(join(root, path), "utf8").slice(-2000)}`)
    .join("\n");
}
