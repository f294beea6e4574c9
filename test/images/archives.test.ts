import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { unpack } from "../../src/host/images/unpack.ts";
import { KEEP_UNFINISHED_MS, KEEP_UNNAMED_MS, sweepImages } from "../../src/images/collect.ts";
import { blobName } from "../../src/images/manifest.ts";
import { bytesOf } from "../../src/images/store.ts";
import { openUpload } from "../../src/images/upload.ts";
import { describeWith, tempDir } from "../support/wait.ts";
import { hardLink, site, symlink, tarOf } from "./support.ts";

const hex = (bytes) => createHash("sha256").update(bytes).digest("hex");
const json = JSON.stringify;
const CONFIG = {
  os: "linux",
  config: { Env: ["A=b=c"], WorkingDir: "/srv", Entrypoint: ["sh", "-c"], Cmd: ["date"] },
};

function docker(layers, config = CONFIG) {
  const files = layers.map((layer, at) => [`${at}/layer.tar`, layer]);
  const manifest = [{ Config: "config.json", Layers: files.map(([name]) => name) }];
  return tarOf(...files, ["config.json", json(config)], ["manifest.json", json(manifest)]);
}

function oci(layers, spoil = (bytes) => bytes) {
  const files: unknown[] = [];
  const blob = (bytes, stored = bytes) => {
    files.push([`blobs/sha256/${hex(bytes)}`, stored]);
    return { digest: `sha256:${hex(bytes)}` };
  };
  const zipped = layers.map((layer) => blob(gzipSync(layer), gzipSync(spoil(layer))));
  const manifest = blob(json({ config: blob(json(CONFIG)), layers: zipped }));
  const attestation = { ...blob("{}"), platform: { os: "unknown", architecture: "unknown" } };
  const index = { manifests: [blob(json({ manifests: [attestation, manifest] }))] };
  return tarOf(...files, ["index.json", json(index)], ["oci-layout", "{}"]);
}

async function unpacked(archive) {
  const { add, agent } = site();
  const { image, exit } = await agent().run(await add(await archive));
  expect(exit).toBeUndefined();
  const path = (name) => join(image.rootDir, name);
  return {
    ...image,
    path,
    names: fs.readdirSync(image.rootDir, { recursive: true }).sort(),
    text: (name) => fs.readFileSync(path(name), "utf8"),
  };
}

describe.each([
  ["Docker", docker],
  ["OCI", oci],
])("a %s archive", (_, pack) => {
  test("has its layers applied, with whiteouts, and keeps its configuration", async () => {
    const lower = await tarOf(
      ["gone", "1"],
      ["tree/deep/file", "1"],
      ["opaque/old", "1"],
      ["first", "linked"],
      ["second", hardLink("first")],
      ["kept/file", "1"],
      ["was-link", symlink("kept")],
      ["was-folder/file", "1"],
    );
    const upper = await tarOf(
      ["opaque/new", "2"],
      ["opaque/.wh..wh..opq", ""],
      [".wh.gone", ""],
      [".wh.tree", ""],
      ["first", "replaced"],
      ["was-link/"],
      ["was-link/.wh..wh..opq", ""],
      ["/was-folder", "file"],
    );
    const image = await unpacked(pack([lower, upper]));
    expect(image.names.join(" ")).toBe(
      "first kept kept/file opaque opaque/new second was-folder was-link",
    );
    expect(["first", "second", "was-folder"].map(image.text)).toEqual([
      "replaced",
      "linked",
      "file",
    ]);
    expect(image).toMatchObject({
      env: { A: "b=c" },
      workingDir: "/srv",
      command: ["sh", "-c", "date"],
    });
  });
});

test("a root file system keeps its links, modes, times and odd names", async () => {
  const long = `${"é".repeat(120)}/${"x".repeat(255)}`;
  const image = await unpacked(
    tarOf(
      ["./usr/lib/", { mode: 0o1777, mtime: 5 }],
      ["lib", symlink("usr/lib")],
      ["lib/through", "a relative link"],
      ["absolute", symlink("/etc/nowhere")],
      ["shadow", { body: "x", mode: 0 }],
      ["same", hardLink("./shadow")],
      ["manifest.json", json({ name: "a web application" })],
      [long, "long"],
    ),
  );
  expect(image.text("usr/lib/through")).toBe("a relative link");
  expect(image.text(long)).toBe("long");
  expect(fs.readlinkSync(image.path("absolute"))).toBe("/etc/nowhere");
  expect(fs.statSync(image.path("usr/lib"))).toMatchObject({ mode: 0o41777, mtimeMs: 5000 });
  expect(fs.statSync(image.path("same"))).toMatchObject({ mode: 0o100000, nlink: 2 });
});

test("a folder, and its tar however compressed, are one image", async () => {
  const { add } = site();
  const dir = tempDir();
  fs.mkdirSync(join(dir, "bin"));
  fs.writeFileSync(join(dir, "bin/tool"), randomBytes(300_000));
  fs.writeFileSync(join(dir, "empty"), "");
  fs.linkSync(join(dir, "bin/tool"), join(dir, "alias"));
  fs.symlinkSync("bin", join(dir, "sbin"));
  const digest = await add(await buffer(await openUpload(dir)));
  for (const flag of ["--format=gnu", "--format=pax", "--gzip"]) {
    expect(await add(execFileSync("tar", ["-cC", dir, flag, "."])), flag).toBe(digest);
  }
  await expect(openUpload(join(dir, "typo"))).rejects.toThrow("no such file or folder");
});

describeWith("owners", ["root"], () => {
  test("are kept, large ones too, but set-user-id and set-group-id are not", async () => {
    const image = await unpacked(tarOf(["su", { mode: 0o6755, uid: 1_500_000_000, gid: 42 }]));
    const expected = { mode: 0o100755, uid: 1_500_000_000, gid: 42 };
    expect(fs.statSync(image.path("su"))).toMatchObject(expected);
    expect(fs.statSync(image.path("../..")).mode).toBe(0o40700);
  });
});

const big = () => tarOf(["zeros", Buffer.alloc(600_000)]);
const cut = async (bytes) => (await bytes).subarray(0, 20_000);
const noise = () => tarOf(["noise", randomBytes(50_000)]);

/** The size's first digit gets its top bit, and the checksum is made right again. */
async function withBadSize() {
  const tar = Buffer.from(await tarOf(["a", "1"], ["b", "2"]));
  tar[124] += 0x80;
  const sum = Number.parseInt(tar.toString("latin1", 148, 154), 8) + 0x80;
  tar.write(sum.toString(8).padStart(6, "0"), 148);
  return tar;
}

describeWith("an archive that another program decompresses", ["xz"], () => {
  test("is the same image, or is refused if it is cut short", async () => {
    const { add } = site();
    const tar = await noise();
    const xz = execFileSync("xz", { input: tar });
    expect(await add(xz)).toBe(await add(tar));
    await expect(add(await cut(xz))).rejects.toThrow("cut short");
  });
});

test.each([
  ["a path that climbs", () => tarOf(["a/../../x", "1"]), "would land outside"],
  ["an absolute path", () => tarOf(["/x", "1"]), "would land outside"],
  ["an absolute link", () => tarOf(["a", symlink("/b")], ["a/x", "1"]), "outside the image, by"],
  ["a link that climbs", () => tarOf(["a", symlink("..")], ["a/x", "1"]), "outside the image, by"],
  ["a hard link out", () => tarOf(["a", hardLink("../x")]), "hard link to a file outside"],
  ["a hard link to nothing", () => tarOf(["a", hardLink("x")]), "no file in the image"],
  ["a loop", () => tarOf(["a", symlink("a")], ["a/x", "1"]), "loop of links"],
  [
    "a lower layer's link",
    async () => docker([await tarOf(["a", symlink("../..")]), await tarOf(["a/x", "1"])]),
    "outside the image, by",
  ],
  ["a whiteout that climbs", async () => docker([await tarOf(["../.wh.x", ""])]), "outside"],
  ["too large an upload", () => tarOf(["a", Buffer.alloc(300_000)]), "over the limit of 195.3 KiB"],
  [
    "layers that are too large together",
    async () => oci([await big(), await big()]),
    "unpacks to over the limit of 1 MiB",
  ],
  [
    "too many files",
    () => tarOf(...Array.from({ length: 21 }, (_, at) => [`${at}`, ""])),
    "too many files",
  ],
  ["text", () => Buffer.from("FROM scratch\n".repeat(99)), "not a tar archive"],
  ["nothing", () => Buffer.alloc(0), "holds no files"],
  ["a size that is no number", withBadSize, "cut short"],
  ["half a tar", () => cut(noise()), "cut short"],
  ["half a gzip", async () => cut(gzipSync(await noise())), "cut short"],
  ["a layer that is no tar", () => docker([Buffer.alloc(600, "x")]), "layer 1 is not a tar"],
  ["a changed layer", async () => oci([await big()], (it) => it.subarray(1)), "match its digest"],
  ["another system", () => docker([], { ...CONFIG, os: "windows" }), "not for Linux"],
])("%s is refused, and nothing is stored", async (_, make, message) => {
  const { add, blobs } = site();
  const limits = { uploadBytes: 200_000, unpackedBytes: 2 ** 20, entries: 20 };
  const error = await add(await make(), { limits }).catch((error) => error);
  expect(error).toMatchObject({ name: "InputError", message: expect.stringContaining(message) });
  expect(await blobs.list("")).toEqual([]);
});

test.each([
  [[["../x", "1"]]],
  [
    [
      ["a", symlink("..")],
      ["a/x", "1"],
    ],
  ],
  [
    [
      ["x", symlink("../x")],
      ["x", "1"],
    ],
  ],
  [[["a", hardLink("../secret")]]],
])("an agent checks a stored archive again: %j", async (entries) => {
  const dir = tempDir();
  fs.mkdirSync(join(dir, "root"));
  fs.writeFileSync(join(dir, "secret"), "");
  const archive = bytesOf(gzipSync(await tarOf(...entries)));
  await expect(unpack(archive, join(dir, "root"), 100)).rejects.toThrow(/outside|EEXIST/);
  expect(fs.readdirSync(dir)).toEqual(["root", "secret"]);
});

test("an image is collected a week after it was last seen without a name", async () => {
  const { add, blobs } = site();
  const [named, renamed, dropped, unfinished] = await Promise.all(
    ["a", "b", "c", "d"].map(async (name) => add(await tarOf([name, name]))),
  );
  await blobs.remove(blobName(unfinished, "manifest"));
  const sweep = (names, afterMs) => sweepImages(blobs, new Set(names), Date.now() + afterMs);
  expect(await sweep([named], 0)).toEqual([]);
  expect(await sweep([named, renamed], KEEP_UNFINISHED_MS + 1000)).toEqual([unfinished]);
  expect(await sweep([named], KEEP_UNNAMED_MS + 1000)).toEqual([dropped]);
  const left = (await blobs.list("")).map(({ name }) => `sha256:${name.split("/")[1]}`);
  expect(new Set(left)).toEqual(new Set([named, renamed]));
});
