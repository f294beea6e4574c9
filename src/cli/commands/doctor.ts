import { checkHost, type HostCheck } from "../../host/agent/doctor.ts";
import { findNatsServer } from "../../services/local/nats-server.ts";
import { printJson } from "../display/streams.ts";
import { printFacts } from "../display/table.ts";
import type { CommonFlags } from "../flags.ts";

function checkNats(): HostCheck {
  const path = findNatsServer();
  return {
    feature: "nats",
    available: path !== undefined,
    detail: path
      ? `${path} lets a cluster span processes and machines`
      : "there is no nats-server on PATH, so a new cluster is embedded: one process, on one machine",
    remedy: path ? null : "install nats-server (Debian has it) before the first allot up",
  };
}

/** Every feature is optional, so a missing one is no failure. */
export async function doctor(_: string[], flags: CommonFlags): Promise<void> {
  const checks = [checkNats(), ...(await checkHost())];
  if (flags.json) return printJson(checks);
  return printFacts(
    checks.flatMap(({ feature, available, detail, remedy }) => [
      [feature, `${available ? "yes" : "no"}: ${detail}`, available ? "green" : "yellow"] as const,
      ["", remedy && `to get it: ${remedy}`] as const,
    ]),
  );
}
