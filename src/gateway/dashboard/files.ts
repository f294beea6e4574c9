/** The page and its assets, which the build puts in `web/`, compressed as well. Read on first use. */
import { createHash } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { quote } from "../../job-file/errors.ts";
import { readInstalled } from "../../runtime/installation.ts";
import { HttpError } from "../http/errors.ts";
import type { BytesAnswer } from "../http/route.ts";

const TYPES = new Map([
  ["index.html", "text/html; charset=utf-8"],
  ["main.js", "text/javascript; charset=utf-8"],
  ["style.css", "text/css; charset=utf-8"],
  ["icon.svg", "image/svg+xml"],
]);

/** Nothing from elsewhere, nothing inline, no text parsed as markup, and no frame around it. */
const POLICY = [
  "default-src 'none'",
  ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

interface Asset {
  readonly plain: Buffer;
  readonly gzipped: Buffer;
  readonly etag: string;
}

const assets = new Map<string, Asset>();

function load(name: string): Asset {
  const [plain, gzipped] = [readInstalled(`web/${name}`), readInstalled(`web/${name}.gz`)];
  if (!plain || !gzipped) throw new Error(`the build lacks web/${name}`);
  return { plain, gzipped, etag: `W/"${createHash("sha256").update(plain).digest("base64url")}"` };
}

export async function serveFile(name: string, asked: IncomingHttpHeaders): Promise<BytesAnswer> {
  const type = TYPES.get(name);
  if (!type) throw new HttpError("not-found", `the dashboard has no file ${quote(name)}`);
  const asset = assets.get(name) ?? load(name);
  assets.set(name, asset);
  const headers = {
    "content-type": type,
    "content-security-policy": POLICY,
    "referrer-policy": "no-referrer",
    // Checked at each use, so an upgraded gateway shows at the next reload.
    "cache-control": "no-cache",
    vary: "accept-encoding",
    etag: asset.etag,
  };
  if (asked["if-none-match"] === asset.etag) return { status: 304, headers, body: "" };
  if (!/\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))/.test(asked["accept-encoding"] ?? "")) {
    return { headers, body: asset.plain };
  }
  return { headers: { ...headers, "content-encoding": "gzip" }, body: asset.gzipped };
}
