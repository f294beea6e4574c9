/** The user's config.yaml. Kept apart so that the YAML parser loads only when there is one. */
import { type Document, LineCounter, parseDocument } from "yaml";
import { decodeText } from "../job-file/text.ts";
import { checked } from "./checked.ts";
import { AllotError } from "./errors.ts";

export interface Config {
  url?: string;
  token?: string;
  /** A path, or PEM text. */
  ca?: string;
}

export function parseConfig(bytes: Buffer, path: string): Config {
  const text = checked("config", () => decodeText(bytes, path));
  const lineCounter = new LineCounter();
  // The parser's own messages quote the line, which may hold the token.
  const document = parseDocument(text, {
    schema: "failsafe",
    prettyErrors: false,
    lineCounter,
  });
  const [error] = document.errors;
  if (error) {
    const { line } = lineCounter.linePos(error.pos[0]);
    throw new AllotError("invalid", `${path}:${line}: not valid YAML`);
  }
  const value: unknown = toValue(document, path) || {};
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw new AllotError("invalid", `${path} must hold the keys url and token`);
  }
  const config: Config = {};
  for (const [written, setting] of Object.entries(value)) {
    const key = written.toLowerCase();
    if (key !== "url" && key !== "token" && key !== "ca") {
      throw new AllotError("invalid", `${path}: unknown key ${written}; use url, token and ca`);
    }
    const joined = key === "url" && Array.isArray(setting) ? setting.join(",") : setting;
    if (typeof joined !== "string" || joined === "") {
      throw new AllotError("invalid", `${path}: ${key} must be text, and not empty`);
    }
    config[key] = joined;
  }
  return config;
}

function toValue(document: Document, path: string): unknown {
  try {
    return document.toJS();
  } catch {
    throw new AllotError("invalid", `${path}: not valid YAML; put quotes around a leading *`);
  }
}
