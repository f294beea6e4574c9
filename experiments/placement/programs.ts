/** Applications made of well-known programs, with what `auto` should find. None declares a type. */
import type { JobFile } from "../../src/job-file/job.ts";
import type { Rule } from "../../src/protocol/applications.ts";

export interface Specimen {
  readonly name: string;
  readonly components: NonNullable<JobFile["components"]>;
  readonly type: Rule;
  /** As `from>to`, in order. */
  readonly calls: readonly string[];
}

/** No load runs for longer, whatever happens to the experiment. */
const SECONDS = 120;

const server = (command: string, calls: string[] = []) => ({
  ...{ command, calls, cpus: 0.5, cwd: "sandbox", grace: "2s" },
  ...{ service: true, ports: ["p"], ready: { tcp: "p" } },
});

/** Its script finds its callee at `$host` and `$port`. */
function client(callee: string, script: string) {
  const address = `ALLOT_ADDR_${callee.toUpperCase()}_P`;
  const command = `host=\${${address}%:*} port=\${${address}##*:}; ${script}`;
  return {
    command,
    calls: [callee],
    cpus: 0.5,
    cwd: "sandbox",
    grace: "2s",
    timeLimit: `${SECONDS}s`,
  };
}

function nginx(setUp: string, http: string, calls: string[] = []) {
  const config = `daemon off; master_process off; pid nginx.pid; events {}
    http { access_log off; keepalive_requests 1000000; ${http} }`;
  const start = `echo "${config}" >nginx.conf; exec nginx -e stderr -p "$PWD" -c nginx.conf`;
  return server(`${setUp}; ${start}`, calls);
}

const files = (bytes: number) =>
  nginx(`head -c ${bytes} /dev/urandom >file`, "server { listen $ALLOT_PORT_P; root .; }");
const proxy = nginx(
  "true",
  `upstream files { server $ALLOT_ADDR_FILES_P; keepalive 8; }
   server { listen $ALLOT_PORT_P; location / {
     proxy_pass http://files; proxy_http_version 1.1; proxy_set_header Connection ''; } }`,
  ["files"],
);
const curl = (callee: string, pace: string) =>
  client(callee, `exec curl -s ${pace} "http://$host:$port/file?[1-100000]" >/dev/null`);

const redis = server('exec redis-server --port $ALLOT_PORT_P --protected-mode no --save ""');
const redisLoad = client(
  "redis",
  "exec redis-cli -h $host -p $port -r -1 -i 0.005 incr n >/dev/null",
);

/** PostgreSQL refuses to run as root, and nobody else may enter the agent's folder. */
const postgres = server(`
  as="setpriv --reuid=65534 --regid=65534 --clear-groups" data=$(mktemp -d -p "$SCRATCH")
  chown 65534 "$data" && cd "$data" && PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
  $as initdb -N -A trust -U bench . && echo "host all all samenet trust" >>pg_hba.conf
  exec $as postgres -D . -h '*' -p $ALLOT_PORT_P -k "$data" -F`);
const pgbench = client(
  "postgres",
  `export PGHOST=$host PGPORT=$port PGUSER=bench PGDATABASE=postgres
   until pgbench -i; do sleep 1; done; exec pgbench -c 2 -R 50 -T ${SECONDS}`,
);

const iperf = server("exec iperf3 -s -p $ALLOT_PORT_P");
const sender = client(
  "iperf",
  `until iperf3 -c $host -p $port -b 80M -t ${SECONDS}; do sleep 1; done`,
);

/** Twenty connections that say nothing, a ping each second, and an HTTP check on a new connection. */
const noise = {
  pool: client("redis", "exec redis-benchmark -h $host -p $port -I -c 20 >/dev/null"),
  ping: client("redis", "exec redis-cli -h $host -p $port -r -1 -i 1 ping >/dev/null"),
  check: client("files", "while sleep 1; do curl -s http://$host:$port/file >/dev/null; done"),
};

export const SPECIMENS: readonly Specimen[] = [
  {
    name: "nginx behind nginx, small pages",
    components: { curl: curl("proxy", "--rate 100/s"), proxy, files: files(2000) },
    type: "transactional",
    calls: ["curl>proxy", "proxy>files"],
  },
  {
    name: "nginx, large files",
    components: { curl: curl("files", "--limit-rate 10M"), files: files(20_000_000) },
    type: "big-data",
    calls: ["curl>files"],
  },
  {
    name: "Redis",
    components: { cli: redisLoad, redis },
    type: "transactional",
    calls: ["cli>redis"],
  },
  {
    name: "PostgreSQL under pgbench",
    components: { pgbench, postgres },
    type: "transactional",
    calls: ["pgbench>postgres"],
  },
  { name: "iperf3", components: { sender, iperf }, type: "big-data", calls: ["sender>iperf"] },
  {
    name: "iperf3, amid idle connections and health checks",
    components: { sender, iperf, redis, files: files(100), ...noise },
    type: "big-data",
    calls: ["sender>iperf"],
  },
  {
    name: "Redis, amid idle connections and health checks",
    components: { cli: redisLoad, redis, files: files(100), ...noise },
    type: "transactional",
    calls: ["cli>redis"],
  },
];
