/** Mesos's two encodings. Its JSON is not proto3's, and is lenient on input. */
import protobuf from "protobufjs";
import { DESCRIPTORS } from "./descriptors.ts";
import { Refusal } from "./refusal.ts";

export const JSON_TYPE = "application/json";
export const PROTOBUF_TYPE = "application/x-protobuf";
export type Encoding = typeof JSON_TYPE | typeof PROTOBUF_TYPE;

export type Incoming = "Call" | "OperatorCall";
export type Outgoing = "Event" | "OperatorResponse" | "OperatorEvent";

const { root } = protobuf.parse(DESCRIPTORS, { keepCase: true });
root.resolveAll();

export function encodingOfBody(contentType: string | undefined): Encoding {
  if (contentType === undefined) throw new Refusal(400, "Expecting 'Content-Type' to be present");
  const type = contentType.split(";")[0]?.trim().toLowerCase();
  if (type === JSON_TYPE || type === PROTOBUF_TYPE) return type;
  throw new Refusal(415, `Expecting 'Content-Type' of ${JSON_TYPE} or ${PROTOBUF_TYPE}`);
}

export function encodingAccepted(accept = "*/*"): Encoding {
  const allowed = accept
    .toLowerCase()
    .split(",")
    .filter((part) => !/;\s*q=0(\.0*)?\s*$/.test(part))
    .map((part) => part.split(";")[0]?.trim());
  if ([JSON_TYPE, "application/*", "*/*"].some((type) => allowed.includes(type))) return JSON_TYPE;
  if (allowed.includes(PROTOBUF_TYPE)) return PROTOBUF_TYPE;
  throw new Refusal(406, `Expecting 'Accept' to allow ${JSON_TYPE} or ${PROTOBUF_TYPE}`);
}

/** Every list is present in the result, and a type that is not known reads as UNKNOWN. */
export function decode(name: Incoming, encoding: Encoding, body: Buffer): unknown {
  const type = root.lookupType(name);
  try {
    const value =
      encoding === JSON_TYPE
        ? JSON.parse(body.toString())
        : type.toObject(type.decode(body), { longs: Number, bytes: String });
    return readMessage(type, value, name);
  } catch (error) {
    throw new Refusal(400, `Failed to parse the body as ${name}: ${(error as Error).message}`);
  }
}

function readMessage(type: protobuf.Type, value: unknown, path: string): object {
  if (typeof value !== "object" || Array.isArray(value) || value === null) {
    throw new Error(`${path} must be an object`);
  }
  const message: Record<string, unknown> = {};
  for (const field of type.fieldsArray) {
    const place = `${path}.${field.name}`;
    const given = (value as Record<string, unknown>)[field.name] ?? undefined;
    // A map is declared as a list of entries, and comes as one object, which may be empty.
    const isEmptyMap = typeof given === "object" && Object.keys(given).length === 0;
    if (field.repeated) {
      const items = given === undefined || isEmptyMap ? [] : [given].flat();
      message[field.name] = items.map((item) => readValue(field, item, place));
    } else if (given !== undefined) {
      message[field.name] = readValue(field, given, place);
    } else if (field.required) {
      throw new Error(`${place} is required`);
    }
  }
  return message;
}

function readValue(field: protobuf.Field, value: unknown, path: string): unknown {
  const { resolvedType, type } = field;
  if (resolvedType instanceof protobuf.Type) return readMessage(resolvedType, value, path);
  if (resolvedType instanceof protobuf.Enum) {
    const { values, valuesById } = resolvedType;
    const name = typeof value === "number" ? valuesById[value] : `${value}`;
    if (name !== undefined && Object.hasOwn(values, name)) return name;
    if (field.required) throw new Error(`${path} has an unknown value`);
    return "UNKNOWN";
  }
  if (type === "string" || type === "bytes") {
    if (typeof value === "string") return value;
  } else if (type === "bool") {
    if (`${value}` === "true" || `${value}` === "false") return `${value}` === "true";
  } else if (typeof value === "number" || (typeof value === "string" && value.trim() !== "")) {
    if (!Number.isNaN(Number(value))) return Number(value);
  }
  throw new Error(`${path} must be of type ${type}`);
}

export function encode(name: Outgoing, encoding: Encoding, message: object): Buffer {
  if (encoding === JSON_TYPE) return Buffer.from(toAsciiJson(message));
  const type = root.lookupType(name);
  return Buffer.from(type.encode(type.fromObject(message)).finish());
}

/** Some clients count a record's characters and not its bytes. */
export function toAsciiJson(value: unknown): string {
  const toEscape = (char: string): string =>
    `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\u007f-\uffff]/g, toEscape);
}
