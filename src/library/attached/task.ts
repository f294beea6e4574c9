/** What every shipped program finds on its agent: its settings, its module and its socket. */
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { onFrames, sendFrame, shortPathTo } from "../../host/attach/stream.ts";
import type { Address } from "../../protocol/address.ts";

type Frames = (party: Address, payload: Uint8Array) => void;

/** As `ship` wrote them, with what the agent adds. */
export function readSettings<Settings>(): Settings {
  const shipped = readFileSync(new URL("./settings.json", import.meta.url), "utf8");
  return { ...JSON.parse(shipped), ...JSON.parse(process.env.ALLOT_ATTACH ?? "{}") };
}

export function loadModule(): Promise<Record<string, unknown>> {
  return import(new URL("./module.mjs", import.meta.url).href);
}

/** The default export, or else the named ones. */
export async function loadCallbacks<Callbacks>(): Promise<Callbacks> {
  const module = await loadModule();
  return (module.default ?? module) as Callbacks;
}

/** Returns the function that sends. The process ends with its socket, as it could do nothing more. */
export function connectToAgent(receive: Frames): Frames {
  const short = shortPathTo(process.env.ALLOT_SOCKET ?? "");
  const socket = connect(short.path, short.close);
  onFrames(socket, receive);
  socket.on("error", (error) => console.error(`allot: ${error.message}`));
  socket.once("close", () => {
    console.error("allot: the agent has closed this task's socket");
    process.exit(1);
  });
  return (to, payload) => sendFrame(socket, to, payload);
}
