/** Files of settings. Kept apart so that the YAML parser loads only when there is one. */
import { isMap, isScalar, LineCounter, parseAllDocuments } from "yaml";
import { InputError, quote } from "../job-file/errors.ts";
import { foldKey, nearest } from "../job-file/nearest.ts";
import { decodeText, pasteAdvice } from "../job-file/text.ts";
import { AllotError } from "./errors.ts";

export interface WrittenSetting {
  /** Scalars are the text as typed. */
  readonly value: unknown;
  /** Like `allot.yaml:3: port`. */
  readonly place: string;
}

function notYaml(text: string): string {
  const advice = /^ *\t/m.test(text) ? "indent with spaces, not tabs" : pasteAdvice(text);
  return advice ? `not valid YAML; ${advice}` : "not valid YAML";
}

/** A YAML map of known keys, in any letter case. No complaint quotes a value, which may be secret. */
export function readSettingsFile<Key extends string>(
  bytes: Buffer,
  path: string,
  keys: readonly Key[],
): Map<Key, WrittenSetting> {
  const lineCounter = new LineCounter();
  const at = (offset: number): string => `${path}:${lineCounter.linePos(offset).line}`;
  const options = { schema: "failsafe", prettyErrors: false, uniqueKeys: true } as const;
  const text = decodeText(bytes, path);
  const documents = parseAllDocuments(text, { ...options, lineCounter });
  const settings = new Map<Key, WrittenSetting>();
  for (const document of documents) {
    const { contents, errors } = document;
    const [error] = errors;
    if (error) {
      const problem = error.code === "DUPLICATE_KEY" ? "a key is given twice" : notYaml(text);
      throw new InputError(`${at(error.pos[0])}: ${problem}`);
    }
    if (contents === null || (isScalar(contents) && contents.source === "")) continue;
    if (!isMap(contents)) {
      throw new InputError(`${at(contents.range[0])}: must hold lines like "${keys[0]}: VALUE"`);
    }
    for (const pair of contents.items) {
      const line = at((pair.key ?? contents).range[0]);
      const written = isScalar(pair.key) ? pair.key.source : "";
      const key = keys.find((known) => foldKey(known) === foldKey(written));
      if (key === undefined) {
        const hint = `did you mean ${nearest(written, keys)}?`;
        throw new InputError(`${line}: unknown key ${quote(written)}; ${hint}`);
      }
      if (settings.has(key)) throw new InputError(`${line}: ${key} is given twice`);
      try {
        settings.set(key, { value: pair.value?.toJS(document) ?? "", place: `${line}: ${key}` });
      } catch {
        throw new InputError(`${line}: not valid YAML; put quotes around a leading *`);
      }
    }
  }
  return settings;
}

export interface Config {
  url?: string;
  token?: string;
  /** A path, or PEM text. */
  ca?: string;
}

/** The user's config.yaml. */
export function parseConfig(bytes: Buffer, path: string): Config {
  const config: Config = {};
  try {
    for (const [key, { value, place }] of readSettingsFile(bytes, path, ["url", "token", "ca"])) {
      const text = key === "url" && Array.isArray(value) ? value.join(",") : value;
      if (typeof text !== "string" || text === "") {
        throw new InputError(`${place} must be text, and not empty`);
      }
      config[key] = text;
    }
  } catch (error) {
    throw error instanceof InputError ? new AllotError("invalid", error.message) : error;
  }
  return config;
}
