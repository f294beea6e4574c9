/** What arrives from other processes. */
import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import protobuf from "protobufjs";
import { AllotError } from "../../../src/client/errors.ts";
import { readLogs } from "../../../src/client/log-reader.ts";
import { Interrupted } from "../../../src/client/transport.ts";
import { schedulerAccess } from "../../../src/frameworks/library/access.ts";
import { createPipe, read } from "../../../src/frameworks/library/pipe.ts";
import { packValue } from "../../../src/frameworks/library/values.ts";
import { onFrames } from "../../../src/host/attach/stream.ts";
import { decode, JSON_TYPE, PROTOBUF_TYPE } from "../../../src/mesos/codec.ts";
import { DESCRIPTORS } from "../../../src/mesos/descriptors.ts";
import { Refusal } from "../../../src/mesos/refusal.ts";
import { Stream } from "../../../src/mesos/stream.ts";
import { LEADER } from "../../../src/protocol/address.ts";
import { decodeFrame, pack } from "../../../src/protocol/codec.ts";
import { PROTOCOL_VERSION } from "../../../src/protocol/frame.ts";
import { Refused, type Target } from "../inputs.ts";

/** The heads of msgpack's longer types, some of which announce far more than follows. */
export const MSGPACK_WORDS = [
  ...["91", "81a178", "c0", "c1", "c4ff", "c7ff00", "d6ff", "cbfff8", "cfff", "dbffffffff"],
  ...["dcffff", "dd00ffffff", "ddffffffff", "deffff", "dfffffffff"],
].map((hex) => Buffer.from(hex, "hex"));

const link = { epoch: 1, session: 2, seq: 0, ack: 0 };
const program = { user: "ann", command: ["true"], env: {}, graceMs: 1, onPreempt: "auto" };
const FRAMES = [
  { type: "hello", nonce: "n", epoch: 1 },
  { type: "data", ...link, messages: [{ type: "kill", task: "t", program }] },
  { type: "request", id: "1", request: { type: "listImages" } },
  { type: "reply", id: "1", answer: { result: { bytes: Uint8Array.of(1) } } },
  { type: "reply", id: "1", answer: { refusal: { code: "invalid", message: "no" } } },
].map((frame) => [PROTOCOL_VERSION, frame]);
const access = schedulerAccess({ framework: "ann/f", user: "ann", admin: false, roles: [] }, "1");

const id = { value: "f" };
const cpus = { name: "cpus", type: "SCALAR", scalar: { value: 1 } };
const command = { value: "true", environment: { variables: [{ name: "A", value: "1" }] } };
const task = { name: "t", task_id: id, agent_id: id, resources: [cpus], command };
const launch = { type: "LAUNCH", launch: { task_infos: [task] } };
const CALLS = [
  { type: "SUBSCRIBE", subscribe: { framework_info: { user: "ann", name: "f", roles: ["a"] } } },
  { type: "ACCEPT", framework_id: id, accept: { offer_ids: [id], operations: [launch] } },
  { type: "DECLINE", decline: { offer_ids: [id], filters: { refuse_seconds: 5 } } },
  { type: "ACKNOWLEDGE", acknowledge: { agent_id: id, task_id: id, uuid: "AAAA" } },
];
const { root } = protobuf.parse(DESCRIPTORS, { keepCase: true });
const [callType, eventType] = [root.lookupType("Call"), root.lookupType("Event")];

const LOG_HEADERS = [
  { type: "mark", job: { id: "1" }, cursor: 1, caughtUp: true, finished: ["a"] },
  { type: "output", log: "a", stream: "stdout", offset: 0, length: 1 },
  { type: "missing", message: "gone" },
  { type: "end" },
];

function sealed(text: string): Buffer {
  const length = Buffer.alloc(4);
  length.writeUInt32BE(text.length);
  return Buffer.concat([length, Buffer.from(text)]);
}

/** Cut where the input's own bytes say, as a socket may cut anywhere. */
function piecesOf(input: Buffer): Buffer[] {
  const pieces: Buffer[] = [];
  for (let at = 0; at < input.length; at += pieces.at(-1).length) {
    pieces.push(input.subarray(at, at + 1 + (input[at] % 16) + (at >> 3)));
  }
  return pieces;
}

function framesIn(pieces: Buffer[]): { frames: string[]; problem?: string } {
  const seen: ReturnType<typeof framesIn> = { frames: [] };
  const socket = Object.assign(new EventEmitter(), {
    destroyed: false,
    destroy({ message }: Error) {
      socket.destroyed = true;
      seen.problem = message;
    },
  });
  onFrames(socket as never, (party, payload) => seen.frames.push(`${party} ${payload}`));
  for (const piece of pieces) if (!socket.destroyed) socket.emit("data", piece);
  return seen;
}

/** allot only writes RecordIO. So: whatever text an event holds, a client must get that event. */
function checkRecords(message: string, encoding: typeof JSON_TYPE | typeof PROTOBUF_TYPE): void {
  const written: Buffer[] = [];
  const response = { writeHead() {}, once() {}, end() {}, write: written.push.bind(written) };
  new Stream(response as never, "Event", encoding).end(message);
  const record = Buffer.concat(written);
  const body = record.subarray(record.indexOf("\n") + 1);
  assert.equal(record.toString("latin1", 0, record.indexOf("\n")), String(body.length));
  const event = encoding === JSON_TYPE ? JSON.parse(body.toString()) : eventType.decode(body);
  assert.equal(event.error.message, message);
}

export const WIRE_TARGETS: Record<string, Target> = {
  frames: {
    samples: FRAMES,
    encode: pack,
    words: MSGPACK_WORDS,
    refusal: Refused,
    parse(input) {
      // As a relay reads a user's frame, and then as its receiver does.
      access.pass(LEADER, input);
      const decoded = decodeFrame(input);
      if ("problem" in decoded) throw new Refused(decoded.problem);
    },
  },
  "task-sockets": {
    samples: [Buffer.concat([sealed("master._._\nabc"), sealed("worker.f.t\n")])],
    words: [sealed("a.b.c\n"), sealed(""), ">", Uint8Array.of(1, 0, 0, 1)],
    refusal: Refused,
    parse(input) {
      const whole = framesIn([input]);
      assert.deepEqual(framesIn(piecesOf(input)), whole);
      for (const frame of whole.frames) assert.match(frame, /^[a-z]+\.[\w-]+\.[\w-]+ /);
      if (whole.problem) throw new Refused(whole.problem);
    },
  },
  values: {
    samples: [
      ["message", { a: [1, "b"] }],
      [new Map([[1n, new Set([2])]]), Float32Array.of(1)],
    ],
    encode: (value) => packValue(value),
    words: MSGPACK_WORDS,
    // Its callers catch whatever it throws, so only hangs and exhausted memory can show.
    refusal: Error,
    parse: (input) => read(createPipe(), input),
  },
  "log-frames": {
    samples: [LOG_HEADERS, LOG_HEADERS.slice(1)],
    encode: (headers: object[]) => headers.map((it) => `${JSON.stringify(it)}\n\n`).join(""),
    words: [...'{}[]",:', '{"type":"error"}\n'],
    refusal: Refused,
    async parse(input) {
      async function* body() {
        yield* piecesOf(input);
      }
      const transport = {
        patience: { silenceMs: 600_000 },
        persist: (_signal, attempt) => attempt("http://gateway"),
        open: async () => Object.assign(body(), { setTimeout() {}, destroy() {} }),
      };
      try {
        for await (const _ of readLogs(transport as never, String, "1", {}));
      } catch (error) {
        const isOwn = error instanceof AllotError || error instanceof Interrupted;
        throw isOwn ? new Refused(error.message) : error;
      }
    },
  },
  "mesos-json": {
    samples: CALLS,
    words: [...'{}[]",:'],
    refusal: Refusal,
    parse: (input) => decode("Call", JSON_TYPE, input),
  },
  "mesos-protobuf": {
    samples: CALLS,
    encode: (call) => callType.encode(callType.fromObject(call)).finish(),
    words: ["0b", "0c", "1a02", "ffffffff0f"].map((hex) => Buffer.from(hex, "hex")),
    refusal: Refusal,
    parse: (input) => decode("Call", PROTOBUF_TYPE, input),
  },
  recordio: {
    samples: ["plain", '12\n{"type":"HEARTBEAT"}', "é 😀 \u2028 \u007f"],
    refusal: Refused,
    parse(input) {
      checkRecords(input.toString(), JSON_TYPE);
      checkRecords(input.toString(), PROTOBUF_TYPE);
    },
  },
};
