/** Uploaded archives, and the manifests of stored images. */

import assert from "node:assert/strict";
import { flatten } from "../../../src/images/flatten.ts";
import { decodeManifest, digestOf, encodeManifest } from "../../../src/images/manifest.ts";
import { bytesOf } from "../../../src/images/store.ts";
import { InputError } from "../../../src/job-file/errors.ts";
import { StorageUnreadable } from "../../../src/protocol/stored-format.ts";
import type { Target } from "../inputs.ts";

const BLOCK = 512;
const LIMITS = { uploadBytes: 2 ** 20, unpackedBytes: 2 ** 20, entries: 1000 };
const TYPE_FLAGS = { file: "0", link: "1", symlink: "2", directory: "5", pax: "x", long: "L" };

/** It checks nothing, unlike a library's writer. A body may be text, an archive or JSON. */
function tarOf(entries): Buffer {
  const blocks = entries.flatMap(({ name, type = "file", target = "", body = "", files }) => {
    const text = typeof body === "string" ? body : JSON.stringify(body);
    const content = files ? tarOf(files) : Buffer.from(text);
    const header = Buffer.alloc(BLOCK);
    header.write(name, 0, 100);
    header.write(`0000755\0${"0000000\0".repeat(2)}`, 100);
    header.write(content.length.toString(8).padStart(11, "0"), 124);
    header.write(`${TYPE_FLAGS[type]}${target}`, 156, 101);
    header.write("ustar\x0000", 257);
    return [header, content, Buffer.alloc(-content.length & (BLOCK - 1))];
  });
  return repairTar(Buffer.concat(blocks));
}

function repairTar(tar: Buffer): Buffer {
  for (let at = 0; at + BLOCK <= tar.length; at += BLOCK) {
    const block = tar.subarray(at, at + BLOCK);
    if (block.toString("latin1", 257, 262) !== "ustar") continue;
    block.fill(" ", 148, 156);
    let sum = 0;
    for (let byte = 0; byte < BLOCK; byte++) sum += block[byte];
    block.write(`${sum.toString(8).padStart(6, "0")}\0`, 148);
  }
  return tar;
}

const ROOT = [
  { name: "pax", type: "pax", body: "13 path=usr/\n" },
  { name: "usr/", type: "directory" },
  { name: "lib", type: "symlink", target: "usr" },
  { name: "lib/a", body: "a" },
  { name: "b", type: "link", target: "usr/a" },
];
const CONFIG = { os: "linux", config: { Env: ["A=1"], Cmd: ["a"], WorkingDir: "/usr" } };
const DOCKER = [
  { name: "manifest.json", body: [{ Config: "c", Layers: ["l"] }] },
  { name: "c", body: CONFIG },
  { name: "l", files: [{ name: "a/b" }, { name: "a/.wh.c" }] },
];
const OCI = [
  { name: "oci-layout" },
  { name: "index.json", body: { manifests: [{ digest: "x:m" }] } },
  { name: "blobs/x/m", body: { config: { digest: "x:c" }, layers: [{ digest: "x:l" }] } },
  { name: "blobs/x/c", body: CONFIG },
  { name: "blobs/x/l", files: [{ name: "a" }] },
];

/** A spool in memory. */
function newSpool() {
  const kept: Buffer[] = [];
  return {
    async append(bytes) {
      const pieces: Buffer[] = [];
      for await (const piece of bytes) pieces.push(piece);
      return { offset: kept.push(Buffer.concat(pieces)) - 1, size: kept.at(-1).length };
    },
    read: ({ offset }) => bytesOf(kept[offset]),
  };
}

const sizes = { bytes: 1, diskBytes: 4096, chunkBytes: 65_536, chunks: ["AAAA"] };
const MANIFEST = encodeManifest({ ...sizes, env: { A: "1" }, workingDir: "/", command: ["a"] });

export const IMAGE_TARGETS: Record<string, Target> = {
  "image-manifests": {
    samples: [JSON.parse(MANIFEST.toString())],
    refusal: StorageUnreadable,
    parse: (input) => assert(decodeManifest(digestOf(input), input).chunkBytes > 0),
  },
  "image-archives": {
    samples: [ROOT, DOCKER, OCI],
    encode: tarOf,
    words: ["../", ".wh.", ".wh..wh..opq", "77777777777", ...Object.keys(TYPE_FLAGS)],
    repair: repairTar,
    refusal: InputError,
    async parse(input) {
      const { tar } = await flatten(bytesOf(input), newSpool() as never, LIMITS);
      for await (const _ of tar);
    },
  },
};
