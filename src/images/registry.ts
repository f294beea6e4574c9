/** Images from a registry. skopeo fetches them here, with this user's logins: the cluster has none. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { InputError, quote } from "../job-file/errors.ts";
import { codeOf } from "../protocol/errors.ts";

/** Of what skopeo says as it fails. */
const MAX_PROBLEM_CHARS = 2000;
/** Those that Docker, too, reaches without TLS. */
const ON_THIS_MACHINE = /^docker:\/\/(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?\//;

export function isInRegistry(source: string): boolean {
  return source.startsWith("docker://");
}

/** Returns a folder under `dir` that holds the image in OCI's layout. Throws InputError. */
export async function pullImage(source: string, dir: string, signal: AbortSignal): Promise<string> {
  const options = ["--quiet", "--remove-signatures", "--retry-times=2"];
  if (ON_THIS_MACHINE.test(source)) options.push("--src-tls-verify=false");
  // A relative target, as skopeo would take a colon in the folder's path for a tag.
  const skopeo = spawn("skopeo", ["copy", ...options, source, "oci:image"], {
    cwd: dir,
    stdio: ["ignore", "ignore", "pipe"],
    signal,
  });
  let said = "";
  skopeo.stderr.on("data", (chunk) => (said = (said + chunk).slice(-MAX_PROBLEM_CHARS)));
  const [code] = await once(skopeo, "close").catch((error: unknown) => {
    // The second is what a missing program gives if PATH has a folder that is closed to this user.
    if (codeOf(error) !== "ENOENT" && codeOf(error) !== "EACCES") throw error;
    throw new InputError("an image from a registry needs skopeo on this machine: install it");
  });
  if (code === 0) return join(dir, "image");
  const problem = /msg="(.*)"\s*$/.exec(said)?.[1]?.replaceAll('\\"', '"') ?? said.trim();
  const hint = /unauthorized|authentication required|denied/i.test(problem)
    ? "\nIf it needs a login, run `skopeo login` first."
    : "";
  throw new InputError(`cannot fetch ${quote(source)}: ${problem}${hint}`);
}
