// A gang passes a token round a ring, each rank adding the next of 1 to N, and survives being moved:
//   allot run --gang 3 --on-preempt checkpoint -- node ring.mjs 1000
//
// A message on its way is in nobody's checkpoint. So each rank saves the last token that it sent,
// and sends it again when it resumes; its neighbour ignores one that it has seen.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { env } = process;
const last = Number(process.argv[2]);
const rank = Number(env.ALLOT_TASK_INDEX);
const size = Number(env.ALLOT_GANG_SIZE);
const file = `${env.ALLOT_CHECKPOINT_DIR}/sent.json`;
let sent = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : null;
if (rank === 0) sent ??= { step: 0, sum: 0 };

process.on("SIGUSR1", () => {
  writeFileSync(file, JSON.stringify(sent));
  process.exit(75);
});

async function dial(host, port) {
  for (; ; await sleep(20)) {
    const socket = connect(port, host);
    const isUp = await new Promise((done) =>
      socket.on("connect", () => done(true)).on("error", () => done(false)),
    );
    if (isUp) return socket;
  }
}

const linesOf = (socket) => createInterface({ input: socket }).on("error", () => {});
const listen = (port, serve) =>
  new Promise((done) => {
    const server = createServer(serve).listen(port, () => done(server.address().port));
  });

// Every rank tells the leader its own port, and learns those of all.
const leader = new URL(`tcp://${env.ALLOT_GANG_LEADER}`);
if (rank === 0) {
  const [ports, callers] = [[], []];
  await listen(Number(leader.port), (socket) =>
    linesOf(socket).once("line", (line) => {
      const [from, port] = JSON.parse(line);
      ports[from] = port;
      if (callers.push(socket) === size)
        for (const caller of callers) caller.end(`${JSON.stringify(ports)}\n`);
    }),
  );
}
const own = await listen(0, (socket) =>
  linesOf(socket).on("line", (line) => take(JSON.parse(line))),
);
const toLeader = await dial(leader.hostname, Number(leader.port));
toLeader.write(`${JSON.stringify([rank, own])}\n`);
const next = new Promise((done) => linesOf(toLeader).once("line", done)).then((line) =>
  dial(env.ALLOT_GANG_HOSTS.split(",")[(rank + 1) % size], JSON.parse(line)[(rank + 1) % size]),
);

async function pass(token) {
  // Past the last step, the token goes round once more to tell everyone.
  (await next).write(`${JSON.stringify(token)}\n`, () => token.step >= last && process.exit(0));
}

async function take({ step, sum }) {
  await sleep(25);
  if (step < (sent?.step ?? 0)) return;
  sent = { step: step + 1, sum: sum + step + 1 };
  if (sent.step <= last) console.error(env.ALLOT_AGENT, sent.step);
  if (sent.step === last) console.log("sum", sent.sum);
  pass(sent);
}

if (sent !== null) pass(sent);
