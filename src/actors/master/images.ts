/** The names of images. Their bytes bypass the master. */
import { imageLabel } from "../../allocator/nodes.ts";
import type { Node } from "../../allocator/state.ts";
import { nameSchema } from "../../protocol/demand.ts";
import { type Answer, type RequestOf, type Results, refusal } from "../../protocol/requests.ts";
import { isoTime } from "../../protocol/time.ts";
import type * as view from "../../protocol/views.ts";
import type { Turn } from "../turn.ts";
import { type Lead, tellFramework } from "./lead.ts";
import { put, type StoredImage } from "./registry.ts";

const MAX_IMAGES = 10_000;
const MAX_IMAGES_PER_USER = 1000;

export function addImage(
  turn: Turn,
  lead: Lead,
  request: RequestOf<"addImage">,
): Answer<view.Image> {
  const { images } = lead.registry;
  const { name, digest, bytes, user, admin } = request;
  const badName = nameSchema.safeParse(name).error?.issues[0];
  if (badName !== undefined) return refusal("invalid", `an image's name ${badName.message}`);
  if (images.size >= MAX_IMAGES && !images.has(name)) {
    return refusal("full", `the cluster has ${MAX_IMAGES} images already`);
  }
  const refused = refuseStranger(images.get(name), request);
  if (refused !== undefined) return refused;
  const own =
    admin || images.has(name) ? [] : [...images.values()].filter((one) => one.user === user);
  if (own.length >= MAX_IMAGES_PER_USER) {
    return refusal("full", `${user} has ${MAX_IMAGES_PER_USER} images already`);
  }
  const stored = { digest, bytes, addedAt: turn.wallMs, user };
  setImage(turn, lead, name, stored);
  return { result: showImage(lead, name, stored) };
}

export function removeImage(
  turn: Turn,
  lead: Lead,
  request: RequestOf<"removeImage">,
): Answer<{ name: string }> {
  const { name } = request;
  if (!lead.registry.images.has(name)) {
    return refusal("not-found", `no image is named ${name}: see \`allot image list\``);
  }
  const refused = refuseStranger(lead.registry.images.get(name), request);
  if (refused !== undefined) return refused;
  setImage(turn, lead, name, null);
  return { result: { name } };
}

function refuseStranger(
  stored: StoredImage | undefined,
  { name, user, admin }: Omit<RequestOf<"removeImage">, "type">,
): Answer<never> | undefined {
  if (stored === undefined || admin || stored.user === user) return undefined;
  return refusal("forbidden", `the image ${name} belongs to ${stored.user}`);
}

function setImage(turn: Turn, lead: Lead, name: string, stored: StoredImage | null): void {
  put(turn, lead.registry, "images", name, stored);
  for (const framework of lead.frameworks.values()) {
    tellFramework(lead, framework, { type: "images", images: [[name, stored?.digest ?? null]] });
  }
}

export function showImage(
  { allocator }: Lead,
  name: string,
  { digest, bytes, addedAt, user }: StoredImage,
): view.Image {
  return {
    name,
    digest,
    bytes,
    addedAt: isoTime(addedAt),
    user,
    agents: allocator.imageHolders.get(digest) ?? 0,
  };
}

export function imagesOn({ registry }: Lead, node: Node | null): string[] {
  if (node === null || node.images.length === 0) return [];
  return [...registry.images]
    .filter(([, { digest }]) => imageLabel(digest) in node.labels)
    .map(([name]) => name);
}

/** A slot is open here before its agent hears of it. A new leader learns of it from the agent. */
export function vouchForImage(
  { agents }: Lead,
  { agentId, digest }: RequestOf<"vouchForImage">,
): Results["vouchForImage"] {
  const agent = agents.get(agentId);
  if (agent === undefined || agent.stored.isLost) return "no";
  for (const { slot } of agent.slots.values()) if (slot?.image === digest) return "yes";
  return agent.node === null ? "unknown" : "no";
}
