// Adds up 1 to N, slowly, and survives being moved:
//   allot run --on-preempt checkpoint -- node count.mjs 1000
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const last = Number(process.argv[2]);
const file = `${process.env.ALLOT_CHECKPOINT_DIR}/state.json`;
const state = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : { step: 0, sum: 0 };

// A handler runs between two steps, so the state that it saves is whole.
process.on("SIGUSR1", () => {
  writeFileSync(file, JSON.stringify(state));
  process.exit(75);
});

const timer = setInterval(() => {
  state.step += 1;
  state.sum += state.step;
  console.error(process.env.ALLOT_AGENT, state.step);
  if (state.step < last) return;
  clearInterval(timer);
  console.log("sum", state.sum);
}, 25);
