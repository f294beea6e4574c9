import type { Identity } from "../../frameworks/library/access.ts";
import { isFrameworkName, NAME_RULE, ownerOf } from "../../frameworks/library/ids.ts";
import { quote } from "../../job-file/errors.ts";
import { BUILT_IN_FRAMEWORKS } from "../../protocol/address.ts";
import type { Caller } from "../access/auth.ts";
import { HttpError } from "../http/errors.ts";

/** `id` is `NAME`, for the caller's own, or `USER/NAME`. */
export function identityFor(caller: Caller, id: string): Identity {
  const { user, admin, roles } = caller;
  const owner = ownerOf(id) ?? user;
  const name = id.slice(id.lastIndexOf("/") + 1);
  if (BUILT_IN_FRAMEWORKS.includes(id))
    throw new HttpError("forbidden", `${id} is a built-in framework`);
  if (!isFrameworkName(name) || !/^[^\s\p{C}]{1,128}$/u.test(owner)) {
    throw new HttpError("invalid", `${quote(id)} cannot be a framework's id: use ${NAME_RULE}`);
  }
  if (owner !== user && !admin) {
    throw new HttpError("forbidden", `the framework ${id} belongs to ${owner}`);
  }
  return { framework: `${owner}/${name}`, user, admin, roles };
}
