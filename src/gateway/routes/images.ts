import type { IncomingMessage } from "node:http";
import { InputError, quote } from "../../job-file/errors.ts";
import { nameSchema } from "../../protocol/demand.ts";
import { StorageFull } from "../../runtime/ports.ts";
import { HttpError } from "../http/errors.ts";
import { json, type Services } from "../http/route.ts";

/** Each holds the list of its files in memory. */
export const MAX_UPLOADS = 4;
const RETRY_SECONDS = 5;
const UPLOAD_SILENCE_MS = 60_000;

export const IMAGE_ROUTES = [
  json({
    id: "listImages",
    method: "GET",
    path: "/v1/images",
    summary: "Images, by the names that jobs use.",
    access: "user",
    result: "Images",
    answer: ({ cluster }) => cluster.master({ type: "listImages" }),
  }),
  json({
    id: "addImage",
    method: "PUT",
    path: "/v1/images/{name}",
    summary:
      "Store a root file system as a tar, or an OCI or Docker archive, under a name. Replacing another's needs an admin.",
    access: "user",
    audited: true,
    body: "upload",
    result: "Image",
    async answer({ cluster, services, caller: { user, admin }, target, body }) {
      const { error } = nameSchema.safeParse(target);
      if (error) throw new InputError(`the name ${quote(target)} ${error.issues[0]?.message}`);
      // The master has the last word, but only after an upload that may take hours.
      const images = admin ? [] : await cluster.master({ type: "listImages" });
      const taken = images.find((image) => image.name === target && image.user !== user);
      if (taken) throw new HttpError("forbidden", `the image ${target} belongs to ${taken.user}`);
      const stored = await store(services, body as IncomingMessage);
      return cluster.master({ type: "addImage", name: target, user, admin, ...stored });
    },
  }),
  json({
    id: "removeImage",
    method: "DELETE",
    path: "/v1/images/{name}",
    summary:
      "Forget an image's name. Jobs that were submitted with it keep it. Another's needs an admin.",
    access: "user",
    audited: true,
    result: "Name",
    answer: ({ cluster, caller: { user, admin }, target }) =>
      cluster.master({ type: "removeImage", name: target, user, admin }),
  }),
];

async function store({ blobs, uploads }: Services, request: IncomingMessage) {
  if (uploads.size >= MAX_UPLOADS) {
    throw new HttpError(
      "full",
      `this gateway is taking its limit of ${MAX_UPLOADS} images at once`,
      RETRY_SECONDS,
    );
  }
  uploads.add(request);
  try {
    const { storeImage } = await import("../../images/store.ts");
    return await storeImage(blobs, chunksOf(request));
  } catch (error) {
    if (!(error instanceof StorageFull)) throw error;
    throw new HttpError("full", `there is no room for the image: ${error.message}`);
  } finally {
    uploads.delete(request);
    // The rest of a refused body is dropped, or its sender might never see the answer.
    request.resume();
  }
}

/** Silence counts only while bytes are wanted, as storing them may take minutes. */
async function* chunksOf(request: IncomingMessage): AsyncGenerator<Uint8Array> {
  const watch = () => setTimeout(() => request.destroy(), UPLOAD_SILENCE_MS);
  let timer = watch();
  try {
    for await (const chunk of request.iterator({ destroyOnReturn: false })) {
      clearTimeout(timer);
      yield chunk;
      timer = watch();
    }
  } finally {
    clearTimeout(timer);
  }
}
