/** The members and the warnings of `status`. */
import type { Health, Member } from "../../api/health.ts";
import { printLines } from "./streams.ts";
import { type Column, printList } from "./table.ts";

type Row = Member & { readonly service: string };

const COLUMNS: readonly Column<Row>[] = [
  { title: "SERVICE", cell: ({ service }) => service },
  { title: "NAME", cell: ({ name }) => name, shrinks: true },
  { title: "HOST", cell: ({ host }) => host, shrinks: true, optional: true },
  { title: "STATE", cell: ({ state }) => state },
  { title: "VERSION", cell: ({ version }) => version },
];

/** Such as "0.1.0+1a2b3c4d", or with several, "2 of 0.1.0, 1 of 0.1.0+1a2b3c4d". */
export function versionsOf({ versions }: Health, of: "agent" | "executor"): string | null {
  const own = versions.filter(({ service }) => service === of);
  if (own.length < 2) return own[0]?.version ?? null;
  return own.map(({ count, version }) => `${count} of ${version}`).join(", ");
}

export async function printMembers({ masters, schedulers, replicas }: Health): Promise<void> {
  const rows = Object.entries({ master: masters, scheduler: schedulers, nats: replicas }).flatMap(
    ([service, members]) => members.map((member) => ({ service, ...member })),
  );
  if (rows.length === 0) return;
  await printLines("");
  await printList(rows, COLUMNS, { none: "" });
}

export async function printWarnings({ warnings }: Health): Promise<void> {
  if (warnings.length === 0) return;
  await printLines("", ...warnings.map(({ message }) => `warning: ${message}`));
}
