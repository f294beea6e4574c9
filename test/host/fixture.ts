/** An executor's host in a process of its own. It runs the given tasks, and prints their exits. */
import { createRequire } from "node:module";
import { openAgentDir } from "../../src/host/agent/agent-dir.ts";
import { createExecutorHost } from "../../src/host/executor/executor-host.ts";
import { loadLibc } from "../../src/host/system/libc.ts";
import { silentLogger } from "../../src/runtime/log.ts";

const { options, specs, become, lock, closeAtOnce, hideKoffi, noCode } = JSON.parse(
  process.argv[2],
);
if (noCode) (await import("./no-code.ts")).forbidNewCode();
if (hideKoffi) {
  const require = createRequire(import.meta.url);
  require.cache[require.resolve("koffi")] = { loaded: true, exports: {} };
  if (loadLibc()) throw new Error("koffi is still there");
}
if (become) {
  loadLibc();
  process.setgid(become);
  process.setuid(become);
}
if (lock) openAgentDir(options.dir);
const host = createExecutorHost({ generation: 1, log: silentLogger, ...options });
let left = specs.length;
host.attach((input) => {
  if (input.type === "exited") console.log(JSON.stringify(input));
  else if (input.type === "gone" && --left === 0) host.close();
});
for (const { allowance, ...spec } of specs) {
  const { framework, task } = spec;
  host.perform({ type: "spawn", process: spec });
  if (allowance) host.perform({ type: "allowMemory", framework, task, allowance });
}
if (closeAtOnce) await host.close();
