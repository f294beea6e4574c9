/**
 * What a container needs to use its GPUs. The driver's libraries must match the machine's kernel
 * module, so they come from the machine, as its Container Device Interface specification says.
 */
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import * as z from "zod";
import { CannotStart, orUndefined } from "../system/errors.ts";
import { controlFiles, type DeviceFile, type GpuAccess } from "./access.ts";

/** The later one has the last word. */
const CDI_FOLDERS = "/etc/cdi:/var/run/cdi";

const [text, texts] = [z.string(), z.array(z.string()).optional()];
const list = <Item extends z.ZodType>(item: Item) => z.array(item).nullish();

const editsSchema = z.object({
  env: list(text),
  deviceNodes: list(
    z.object({
      path: text,
      hostPath: text.optional(),
      major: z.int().optional(),
      minor: z.int().optional(),
    }),
  ),
  mounts: list(z.object({ hostPath: text, containerPath: text })),
  hooks: list(z.object({ hookName: text, path: text, args: texts, env: texts })),
  additionalGids: list(z.int()),
});
type Edits = z.infer<typeof editsSchema>;

const specSchema = z.object({
  devices: z.array(z.object({ name: z.coerce.string(), containerEdits: editsSchema })),
  containerEdits: editsSchema.optional(),
});

export interface GpuEdits {
  readonly env: readonly string[];
  readonly devices: readonly DeviceFile[];
  readonly binds: readonly { source: string; destination: string; isReadOnly: true }[];
  /** By the name of the moment at which runc calls them. */
  readonly hooks: Readonly<Record<string, object[]>>;
  readonly groups: readonly number[];
}

/** None for a task with no GPU. */
export function gpuEditsFor(access: GpuAccess): GpuEdits | undefined {
  if (access.given.length === 0) return undefined;
  const spec = findSpec((process.env.ALLOT_CDI_PATH ?? CDI_FOLDERS).split(":"));
  const named = (name: string | undefined) => spec?.devices.find((one) => one.name === name);
  const own = access.given.map(({ uuid, index }) => (named(uuid) ?? named(index))?.containerEdits);
  const edits = [spec?.containerEdits, ...own].filter((one) => one !== undefined);
  // A specification from before the cards were renumbered must not open another task's.
  const isOpen = ({ major, minor }: DeviceFile): boolean =>
    !access.closed.some((file) => file.major === major && file.minor === minor);
  const nodes = edits.flatMap((one) => one.deviceNodes ?? []).flatMap(fileOf);
  const files = [...nodes, ...controlFiles(), ...access.open].filter(isOpen);
  const hooks: Record<string, object[]> = {};
  for (const { hookName, ...hook } of edits.flatMap((one) => one.hooks ?? []))
    hooks[hookName] = [...(hooks[hookName] ?? []), hook];
  return {
    env: edits.flatMap((one) => one.env ?? []),
    devices: [...new Map(files.map((file) => [file.path, file])).values()],
    binds: edits
      .flatMap((one) => one.mounts ?? [])
      .filter(({ hostPath }) => existsSync(hostPath))
      .map(({ hostPath, containerPath }) => ({
        source: hostPath,
        destination: containerPath,
        isReadOnly: true,
      })),
    hooks,
    groups: edits.flatMap((one) => one.additionalGids ?? []),
  };
}

function findSpec(folders: readonly string[]): z.infer<typeof specSchema> | undefined {
  const paths = folders.flatMap((folder) =>
    (orUndefined(() => readdirSync(folder)) ?? []).sort().map((name) => join(folder, name)),
  );
  for (const path of paths.filter((one) => /\.(json|ya?ml)$/.test(one)).reverse()) {
    const written = readFileSync(path, "utf8");
    if (!/kind["']?: *["']?nvidia\.com\/gpu\b/.test(written)) continue;
    const spec = orUndefined(() => specSchema.parse(parse(written)));
    if (spec === undefined)
      throw new CannotStart("spawn-failed", `${path} is no CDI specification`);
    return spec;
  }
  return undefined;
}

/** The machine's file knows best, as some numbers change at each boot. */
function fileOf(node: NonNullable<Edits["deviceNodes"]>[number]): DeviceFile[] {
  const { path, hostPath = path, major, minor = 0 } = node;
  const rdev = orUndefined(() => statSync(hostPath).rdev);
  if (rdev === undefined) return major === undefined ? [] : [{ path, major, minor }];
  return [{ path, major: (rdev >>> 8) & 0xfff, minor: (rdev & 0xff) | ((rdev >>> 12) & 0xfff00) }];
}
