import type { Volume } from "../../protocol/volumes.ts";
import { connect } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { localTime } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";

type Flags = CommonFlags & { user?: string };

const COLUMNS: readonly Column<Volume>[] = [
  { title: "NAME", cell: ({ name }) => name },
  { title: "JOB", cell: ({ job }) => job },
  { title: "FOLDERS", cell: ({ folders }) => folders.length },
  {
    title: "AGENTS",
    cell: ({ folders }) => [...new Set(folders.map(({ agent }) => agent))].join(","),
    shrinks: true,
  },
  { title: "CREATED", cell: ({ createdAt }) => localTime(createdAt) },
];

export async function listVolumes(_: string[], flags: Flags): Promise<void> {
  const volumes = await (await connect(flags)).services.listVolumes(flags.user);
  await printList(volumes, COLUMNS, { json: flags.json, none: "no volumes" });
}

export async function removeVolume([name = ""]: string[], flags: Flags): Promise<void> {
  const removed = await (await connect(flags)).services.removeVolume(name, flags.user);
  await (flags.json ? printJson(removed) : printLines(`volume ${removed.name} is removed`));
}
