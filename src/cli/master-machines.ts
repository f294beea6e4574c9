/** What `init` and `grow` share: the masters' machines as typed, and what to do on each. */
import { natsCommand } from "../runtime/nats/server-command.ts";
import { readFlag } from "./flags.ts";
import { parseHost } from "./settings/values.ts";

export function servicesOf(masters: number): string[] {
  return [
    `  cd "$ALLOT_DIR" && ${natsCommand(masters)}`,
    "  allot master start",
    "  allot framework start batch",
  ];
}

/** `--host` may be repeated, and may be a list. */
export function readHosts(lists: readonly string[]): string[] {
  const typed = lists.flatMap((list) => list.split(",")).map((host) => host.trim());
  return readFlag("--host", typed, (hosts) => hosts.map(parseHost)) ?? [];
}

export function toMove(
  machines: readonly { readonly host: string; readonly dir: string }[],
  masters: number,
  natsVersion: string,
): string[] {
  return [
    "Move each folder to its machine, say as /var/lib/allot. They hold the cluster's keys.",
    ...machines.map(({ host, dir }) => `  ${dir}  ->  ${host}`),
    "",
    `There, with ALLOT_DIR naming it, keep these running (nats-server ${natsVersion} or later):`,
    ...servicesOf(masters),
  ];
}
