import type { Image } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { ProgressBar } from "../display/progress.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { localTime, size } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";

const IMAGE_COLUMNS: readonly Column<Image>[] = [
  { title: "NAME", cell: (image) => image.name, shrinks: true },
  { title: "DIGEST", cell: shortDigest },
  { title: "SIZE", cell: (image) => size(image.bytes) },
  { title: "AGENTS", cell: (image) => image.agents },
  { title: "ADDED", cell: (image) => localTime(image.addedAt) },
];

function shortDigest({ digest }: Image): string {
  return digest.replace(/^sha256:/, "").slice(0, 12);
}

export async function listImages(_: string[], flags: CommonFlags): Promise<void> {
  const images = await (await connect(flags)).listImages();
  const none = "no images; add one with `allot image add NAME PATH`";
  await printList(images, IMAGE_COLUMNS, { json: flags.json, none });
}

export async function addImage(
  [name = "", path = ""]: string[],
  flags: CommonFlags,
): Promise<void> {
  const { openUpload } = await import("../../images/upload.ts");
  // A wrong path is told before a missing cluster is.
  await openUpload(path);
  const api = await connect(flags);
  const bar = new ProgressBar();
  const show = (detail: string) => bar.update({ label: "image", done: 0, total: 1, detail });
  async function* upload(): AsyncGenerator<Uint8Array> {
    let sent = 0;
    for await (const chunk of await openUpload(path)) {
      yield chunk;
      sent += chunk.length;
      show(`${size(sent)} sent`);
    }
    show(`${size(sent)} sent, and being stored`);
  }
  const image = await api.addImage(name, upload).finally(() => bar.close());
  const line = `image ${image.name} is stored as ${shortDigest(image)} (${size(image.bytes)})`;
  await (flags.json ? printJson(image) : printLines(line));
}

export async function removeImage([name = ""]: string[], flags: CommonFlags): Promise<void> {
  const removed = await (await connect(flags)).removeImage(name);
  await (flags.json ? printJson(removed) : printLines(`image ${removed.name} is removed`));
}
