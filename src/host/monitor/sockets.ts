/** The kernel's counters for each TCP socket, as `ss` reads them. */
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Connection } from "../../protocol/applications.ts";
import { DEFAULT_PATH } from "../launch/command.ts";

const TIMEOUT_MS = 5000;
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;

export interface Socket extends Connection {
  readonly pids: number[];
}

/** Empty where there is no `ss`. */
export async function readSockets(): Promise<Socket[]> {
  const options = { timeout: TIMEOUT_MS, maxBuffer: MAX_OUTPUT_BYTES, env: { PATH: DEFAULT_PATH } };
  const args = ["-tinpHO", "state", "all", "exclude", "time-wait"];
  const { stdout } = await promisify(execFile)("ss", args, options).catch(() => ({ stdout: "" }));
  return parseSockets(stdout);
}

function parseSockets(text: string): Socket[] {
  const rows = text.split("\n").map((line) => {
    const [state, , , local = "", remote = ""] = line.split(/\s+/, 5);
    return { line, state, local: plain(local), remote: plain(remote) };
  });
  const portOf = (address: string): string => address.slice(address.lastIndexOf(":"));
  const listening = new Set(
    rows.filter(({ state }) => state === "LISTEN").map(({ local }) => portOf(local)),
  );
  return rows.flatMap(({ line, state, local, remote }) => {
    if (!state || state === "LISTEN") return [];
    // A program's name stands among these, and may hold anything.
    const counters = line.slice(line.lastIndexOf("))") + 1);
    const counter = (name: string): number =>
      Number(new RegExp(` ${name}:(\\d+)`).exec(counters)?.[1] ?? 0);
    return {
      pids: [...line.matchAll(/",pid=(\d+),fd=/g)].map(([, pid]) => Number(pid)),
      local,
      remote,
      isInbound: listening.has(portOf(local)),
      bytesSent: Math.max(0, counter("bytes_sent") - counter("bytes_retrans")),
      bytesReceived: counter("bytes_received"),
      segmentsSent: counter("data_segs_out"),
      segmentsReceived: counter("data_segs_in"),
    };
  });
}

/** One end of a connection may see an IPv4 address where the other sees it mapped into IPv6. */
function plain(address: string): string {
  return address.replace(/^\[::ffff:([\d.]+)\]/, "$1").replace(/%[^:\]]+/, "");
}
