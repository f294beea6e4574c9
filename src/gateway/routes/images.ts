import type { IncomingMessage } from "node:http";
import { InputError, quote } from "../../job-file/errors.ts";
import { nameSchema } from "../../protocol/demand.ts";
import { HttpError } from "../http/errors.ts";
import { json } from "../http/route.ts";
import { takeUpload } from "../http/upload.ts";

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
      const stored = await takeUpload(
        services,
        body as IncomingMessage,
        "the image",
        async (bytes) => (await import("../../images/store.ts")).storeImage(services.blobs, bytes),
      );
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
