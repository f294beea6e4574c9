import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Api } from "../../client/api.ts";
import { isInRegistry, pullImage } from "../../images/registry.ts";
import type { Image } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { ProgressBar } from "../display/progress.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { localTime, size } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";
import { Interruption } from "../interruption.ts";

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
  [name = "", source = ""]: string[],
  flags: CommonFlags,
): Promise<void> {
  const { openUpload } = await import("../../images/upload.ts");
  // A wrong path is told before a missing cluster is.
  if (!isInRegistry(source)) await openUpload(source);
  const api = await connect(flags);
  const bar = new ProgressBar();
  const show = (detail: string) => bar.update({ label: "image", done: 0, total: 1, detail });
  async function* upload(path: string): AsyncGenerator<Uint8Array> {
    let sent = 0;
    for await (const chunk of await openUpload(path)) {
      yield chunk;
      sent += chunk.length;
      show(`${size(sent)} sent`);
    }
    show(`${size(sent)} sent, and being stored`);
  }
  const add = async (): Promise<Image> => {
    const path = isInRegistry(source) ? await pull(api, source, show) : source;
    return api.addImage(name, () => upload(path));
  };
  const image = await add().finally(() => bar.close());
  const line = `image ${image.name} is stored as ${shortDigest(image)} (${size(image.bytes)})`;
  await (flags.json ? printJson(image) : printLines(line));
}

/** Into a folder that goes with this process, even if that is interrupted. */
async function pull(api: Api, source: string, show: (detail: string) => void): Promise<string> {
  // A download may be long, and would be in vain with a token that does not work.
  await api.status();
  const dir = mkdtempSync(join(tmpdir(), "allot-image-"));
  const stop = new AbortController();
  process.once("exit", () => {
    stop.abort();
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  });
  const interruption = new Interruption(process.exit);
  void interruption.happened.then(() => process.exit(interruption.exitCode));
  show(`fetching ${source}`);
  return pullImage(source, dir, stop.signal);
}

export async function removeImage([name = ""]: string[], flags: CommonFlags): Promise<void> {
  const removed = await (await connect(flags)).removeImage(name);
  await (flags.json ? printJson(removed) : printLines(`image ${removed.name} is removed`));
}
