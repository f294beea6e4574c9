/** Finds the layers and the configuration in an OCI or Docker archive. */
import { createHash } from "node:crypto";
import { posix } from "node:path";
import { buffer } from "node:stream/consumers";
import * as z from "zod";
import { InputError, quote } from "../job-file/errors.ts";
import type { FileTree } from "./file-tree.ts";
import type { ImageConfig } from "./manifest.ts";
import type { Extent, Spool } from "./spool.ts";

const MAX_JSON_BYTES = 4 * 2 ** 20;
const MAX_NESTED_INDEXES = 8;
const MAX_LAYERS = 1000;
const ARCHITECTURE =
  ({ x64: "amd64", ppc64: "ppc64le" } as Record<string, string>)[process.arch] ?? process.arch;

const dockerSchema = z.array(z.object({ Config: z.string(), Layers: z.array(z.string()) })).min(1);
const descriptorSchema = z.object({
  digest: z.string(),
  platform: z.object({ os: z.string(), architecture: z.string() }).optional(),
});
type Descriptor = z.infer<typeof descriptorSchema>;
const ociSchema = z.union([
  z.object({ manifests: z.array(descriptorSchema) }),
  z.object({ config: descriptorSchema, layers: z.array(descriptorSchema) }),
]);
const words = z.array(z.string()).nullish();
const configSchema = z.object({
  os: z.string().nullish(),
  config: z
    .object({ Env: words, Entrypoint: words, Cmd: words, WorkingDir: z.string().nullish() })
    .nullish(),
});

interface Archive {
  readonly tree: FileTree;
  readonly spool: Spool;
}

interface Paths {
  readonly config: string;
  readonly layers: readonly string[];
}

/** Undefined if the archive is neither, and so a root file system. Lowest layer first. */
export async function findSavedImage(
  archive: Archive,
): Promise<{ layers: Extent[]; config: ImageConfig } | undefined> {
  const paths = (await dockerPaths(archive)) ?? (await ociPaths(archive));
  if (paths === undefined) return undefined;
  if (paths.layers.length > MAX_LAYERS) throw new InputError(`it has over ${MAX_LAYERS} layers`);
  const { os, config } = await readJson(archive, paths.config, configSchema);
  if (os && os !== "linux") throw new InputError(`it is an image for ${quote(os)}, not for Linux`);
  const layers: Extent[] = [];
  for (const path of paths.layers) layers.push(await verified(archive, path));
  const pairs = (config?.Env ?? []).flatMap((pair) => {
    const at = pair.indexOf("=");
    return at > 0 ? [[pair.slice(0, at), pair.slice(at + 1)] as const] : [];
  });
  return {
    layers,
    config: {
      env: Object.fromEntries(pairs),
      workingDir: config?.WorkingDir ? posix.resolve("/", config.WorkingDir) : undefined,
      command: [...(config?.Entrypoint ?? []), ...(config?.Cmd ?? [])],
    },
  };
}

async function dockerPaths(archive: Archive): Promise<Paths | undefined> {
  // A root file system may have a manifest.json of its own.
  const images = await readJson(archive, "manifest.json", dockerSchema).catch((error: unknown) => {
    if (error instanceof InputError) return undefined;
    throw error;
  });
  if (images === undefined) return undefined;
  const { Config, Layers } = theOne(images);
  return { config: Config, layers: Layers };
}

async function ociPaths(archive: Archive): Promise<Paths | undefined> {
  if (!archive.tree.file("oci-layout")) return undefined;
  const pathOf = ({ digest }: Descriptor): string => `blobs/${digest.replace(":", "/")}`;
  for (let path = "index.json", depth = 0; depth <= MAX_NESTED_INDEXES; depth++) {
    const found = await readJson(archive, path, ociSchema);
    if ("layers" in found) {
      return { config: pathOf(found.config), layers: found.layers.map(pathOf) };
    }
    const all = [...new Map(found.manifests.map((one) => [one.digest, one])).values()];
    const forLinux = all.filter(({ platform }) => (platform?.os ?? "linux") === "linux");
    const native = forLinux.filter(({ platform }) => platform?.architecture === ARCHITECTURE);
    path = pathOf(theOne(native.length > 0 ? native : forLinux));
  }
  throw new InputError(`its indexes are nested over ${MAX_NESTED_INDEXES} deep`);
}

function theOne<Image>(images: readonly Image[]): Image {
  const [only] = images;
  if (only !== undefined && images.length === 1) return only;
  throw new InputError(`it holds ${images.length} images for Linux: save exactly one`);
}

/** A file that is named after its hash must match it. */
async function verified({ tree, spool }: Archive, path: string): Promise<Extent> {
  const extent = tree.file(path);
  if (extent === undefined) throw new InputError(`it lacks its file ${quote(path)}`);
  const named = /(?:^|\/)([0-9a-f]{64})(?:\.tar|\.json)?$/.exec(path)?.[1];
  if (named === undefined) return extent;
  const hash = createHash("sha256");
  for await (const chunk of spool.read(extent)) hash.update(chunk);
  if (hash.digest("hex") === named) return extent;
  throw new InputError(`it is damaged: ${quote(path)} does not match its digest`);
}

async function readJson<Value>(
  archive: Archive,
  path: string,
  schema: z.ZodType<Value>,
): Promise<Value> {
  const extent = await verified(archive, path);
  if (extent.size > MAX_JSON_BYTES) throw new InputError(`its ${quote(path)} is too large`);
  const text = (await buffer(archive.spool.read(extent))).toString();
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    throw new InputError(`its ${quote(path)} is not what an image has there`);
  }
}
