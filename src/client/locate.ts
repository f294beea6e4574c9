/** Finds the cluster: the one order that the command line and the library share. */
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { codeOf, unlessItThrows } from "../protocol/errors.ts";
import { AllotError } from "./errors.ts";

export interface Endpoint {
  /** Gateways of one cluster. */
  readonly urls: readonly string[];
  readonly token: string;
  /** In PEM: the only authority whose certificates the gateways may show. By default, Node's own. */
  readonly ca?: string | undefined;
  /** Set for a local cluster: the folder of its state. */
  readonly dir?: string | undefined;
  /** It runs this process, so if it does not answer, it is only away for a while. */
  readonly isOwn?: boolean | undefined;
  /** What is asked concerns these gateways themselves, so no other may answer in their place. */
  readonly isExact?: boolean | undefined;
}

export interface LocateOptions {
  /** `--url`: one URL, or several with commas between. */
  readonly url?: string | undefined;
  readonly token?: string | undefined;
  /** PEM text. */
  readonly ca?: string | undefined;
  readonly env?: NodeJS.ProcessEnv | undefined;
}

const CLUSTER_FILE_VERSION = 1;
const PEM_START = "-----BEGIN CERTIFICATE-----";

/** The folder of the local cluster, whether or not there is one. */
export function localDir(env: NodeJS.ProcessEnv = process.env): string {
  if (env.ALLOT_DIR) return resolve(env.ALLOT_DIR);
  return join(xdgDir(env, "XDG_STATE_HOME", ".local/state"), "allot");
}

/**
 * Undefined when there is no URL and no state. Nothing is contacted, so a cluster that is
 * configured but down is found, and fails as `unreachable` on first use.
 */
export async function locate(options: LocateOptions = {}): Promise<Endpoint | undefined> {
  const env = options.env ?? process.env;
  const endpoint = await find(options, env);
  if (!endpoint) return undefined;
  if (options.ca !== undefined) return { ...endpoint, ca: checkCa(options.ca, "the option ca") };
  // A local cluster has its own.
  if (env.ALLOT_CA && !endpoint.dir) return { ...endpoint, ca: readCa(env.ALLOT_CA, "ALLOT_CA") };
  return endpoint;
}

async function find(options: LocateOptions, env: NodeJS.ProcessEnv): Promise<Endpoint | undefined> {
  const token = options.token || env.ALLOT_TOKEN;
  const own = ownCluster(options.url ?? env.ALLOT_URL, token, env);
  if (own) return own;
  if (options.url !== undefined) return remote(options.url, token, "the URL");
  if (env.ALLOT_URL) return remote(env.ALLOT_URL, token, "ALLOT_URL");
  if (!env.ALLOT_DIR) {
    const path = join(xdgDir(env, "XDG_CONFIG_HOME", ".config"), "allot", "config.yaml");
    const bytes = readIfPresent(path);
    const config = bytes && (await import("./config.ts")).parseConfig(bytes, path);
    if (config?.url) {
      const endpoint = remote(config.url, token || config.token, `${path}: url`);
      if (config.ca === undefined) return endpoint;
      const source = `${path}: ca`;
      if (config.ca.includes(PEM_START)) return { ...endpoint, ca: checkCa(config.ca, source) };
      const file = config.ca.replace(/^~(?=\/)/, () => env.HOME || homedir());
      return { ...endpoint, ca: readCa(resolve(dirname(path), file), source) };
    }
  }
  return local(localDir(env), token);
}

/**
 * Inside a job: the cluster that runs it, unless the caller names another. The job's token goes to
 * no other, and comes before those that lie in the user's home, which may be an admin's.
 */
function ownCluster(
  url: string | undefined,
  token: string | undefined,
  { ALLOT_JOB_URL, ALLOT_JOB_TOKEN, ALLOT_JOB_CA, ALLOT_DIR }: NodeJS.ProcessEnv,
): Endpoint | undefined {
  if (!ALLOT_JOB_URL || !ALLOT_JOB_TOKEN || (ALLOT_DIR && !url)) return undefined;
  const own = remote(ALLOT_JOB_URL, token || ALLOT_JOB_TOKEN, "ALLOT_JOB_URL");
  const { urls } = url ? remote(url, own.token, "the URL") : own;
  if (!urls.every((each) => own.urls.includes(each))) return undefined;
  return { ...own, urls, ca: ALLOT_JOB_CA || undefined, isOwn: true };
}

/** As `locate`, for those who cannot do without a cluster. */
export async function requireCluster(options: LocateOptions = {}): Promise<Endpoint> {
  const endpoint = await locate(options);
  if (endpoint) return endpoint;
  throw new AllotError(
    "unreachable",
    `no cluster in ${localDir(options.env)}: start one with \`allot up\`, or set ALLOT_URL`,
  );
}

/** The XDG rules count a relative path as unset. */
export function xdgDir(env: NodeJS.ProcessEnv, name: string, fallback: string): string {
  const dir = env[name];
  return dir && isAbsolute(dir) ? dir : join(env.HOME || homedir(), fallback);
}

function remote(list: string, token: string | undefined, source: string): Endpoint {
  const texts = list.split(",").filter((text) => text.trim() !== "");
  const urls = (texts.length > 0 ? texts : [list]).map((text) => checkUrl(text.trim(), source));
  if (token?.trim()) return { urls, token: checkToken(token) };
  throw new AllotError("unauthorized", `no token for ${urls.join(", ")}: set ALLOT_TOKEN`);
}

function checkUrl(text: string, source: string): string {
  const url = URL.parse(text);
  if (url?.username || url?.password) {
    throw new AllotError("invalid", `${source} must hold no password: set ALLOT_TOKEN`);
  }
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash) {
    const problem = `${source} must be like http://host:port, not ${JSON.stringify(text)}`;
    throw new AllotError("invalid", problem);
  }
  return url.href.replace(/\/+$/, "");
}

function checkToken(text: string): string {
  const token = text.trim();
  if (/^[!-~]+$/.test(token)) return token;
  throw new AllotError("unauthorized", "the token is empty, or holds characters that none has");
}

function checkCa(text: unknown, source: string): string {
  if (typeof text === "string" && text.includes(PEM_START)) return text;
  throw new AllotError("invalid", `${source} must hold a certificate in PEM, as ca.pem does`);
}

function readCa(path: string, source: string): string {
  const bytes = readIfPresent(path);
  if (!bytes) throw new AllotError("invalid", `${source}: there is no file ${path}`);
  return checkCa(bytes.toString(), `${source}: ${path}`);
}

function local(dir: string, givenToken: string | undefined): Endpoint | undefined {
  const path = join(dir, "cluster.json");
  const bytes = readIfPresent(path);
  if (!bytes) {
    if (!existsSync(join(dir, "agents"))) return undefined;
    const problem = `${dir} is an agent's folder, and its cluster is elsewhere: set ALLOT_URL`;
    throw new AllotError("unreachable", problem);
  }
  const urls = parseClusterFile(bytes.toString(), path);
  const token = givenToken || readIfPresent(join(dir, "token"))?.toString();
  if (token === undefined) throw new AllotError("unauthorized", `${join(dir, "token")} is missing`);
  const ca = readIfPresent(join(dir, "ca.pem"))?.toString();
  return { urls, token: checkToken(token), dir, ...(ca && { ca }) };
}

function parseClusterFile(text: string, path: string): string[] {
  const file: { version?: unknown; urls?: unknown } | null | undefined = unlessItThrows(() =>
    JSON.parse(text),
  );
  if (typeof file?.version === "number" && file.version > CLUSTER_FILE_VERSION) {
    throw new AllotError("unreachable", `${path} was written by a newer allot: upgrade this one`);
  }
  if (file?.version !== CLUSTER_FILE_VERSION || !Array.isArray(file.urls)) {
    throw new AllotError("unreachable", `${path} is damaged`);
  }
  return file.urls.map((url) => checkUrl(String(url), `${path}: urls`));
}

function readIfPresent(path: string): Buffer | undefined {
  try {
    return readFileSync(path);
  } catch (error) {
    const code = codeOf(error);
    if (code === "ENOENT" || code === "ENOTDIR") return undefined;
    const kind = code === "EACCES" ? "unauthorized" : "unreachable";
    throw new AllotError(kind, `cannot read ${path} (${code})`);
  }
}
