import fc from "fast-check";
import { expect, test } from "vitest";
import { InputError } from "../../src/job-file/errors.ts";
import { parseJob, toJobFile } from "../../src/job-file/job.ts";
import { readFields } from "../../src/job-file/keys.ts";
import { jobSpecSchema } from "../../src/protocol/job-spec.ts";

const command = ["true"];
const type = "transactional";
const app = (components) => ({ type, components });
const main = (job, submitter?) => parseJob(job, submitter).components[0];

const SHOP = app({
  db: {
    image: "postgres:16",
    service: true,
    ports: ["sql"],
    ready: { tcp: "sql", every: "1.5s", "restart-after": "2m" },
    update: { stableFor: 0, readyWithin: "5m", rollback: false },
    volumes: "data, wal",
  },
  app: { command, count: 2, ports: "http, admin=9", calls: "db", ready: { http: "9" } },
  web: { command, ports: { http: 8080, debug: null }, calls: ["app"], ready: { command: "ok" } },
});

test("an application's keys reach the spec, and survive the trip as JSON", () => {
  const spec = parseJob(SHOP);
  expect(jobSpecSchema.parse(spec)).toStrictEqual(spec);
  expect(spec).toMatchObject({
    type,
    name: "postgres:16",
    components: [
      {
        command: [],
        image: "postgres:16",
        service: true,
        ready: { tcp: "sql", everyMs: 1500, restartAfterMs: 120_000 },
        update: { stableForMs: 0, readyWithinMs: 300_000, rollback: false },
        volumes: ["data", "wal"],
      },
      { ports: { http: null, admin: 9 }, calls: ["db"], ready: { http: 9, path: "/" } },
      { ports: { http: 8080, debug: null }, ready: { command: ["sh", "-c", "ok"] } },
    ],
  });
  expect(parseJob(JSON.parse(JSON.stringify(toJobFile(spec))))).toStrictEqual(spec);
});

test("a container gets neither the submitter's PATH nor its directory", () => {
  const submitter = { cwd: "/home/a", env: { PATH: "/opt", LANG: "C" } };
  for (const envAll of [false, true]) {
    expect(main({ image: "i", envAll }, submitter).env).toEqual({ LANG: "C" });
  }
  expect(main({ image: "i", env: "PATH" }, submitter).env.PATH).toBe("/opt");
  for (const cwd of [undefined, "/srv", "sandbox"]) {
    const kept = cwd === "sandbox" ? "." : cwd;
    expect(main(toJobFile(parseJob({ image: "i", cwd }, submitter))).cwd).toBe(kept);
  }
});

test("--port adds to a file's ports", () => {
  const overrides = readFields({ ports: ["a=81", "c"] });
  const { ports } = main({ command, ports: ["a", "b"] }, { overrides });
  expect(ports).toEqual({ a: 81, b: null, c: null });
});

test.each([
  [{ command, type: "web" }, /^type: must be transactional, big-data or auto/],
  [{ command, service: true }, /^service: is for an application/],
  [{ command, ready: { tcp: 80 } }, /^ready: is for an application/],
  [{ components: { a: { command }, b: { command, calls: "a" } } }, /b.calls: is for an app/],
  [{ command, type, array: "1-3" }, /^array: is not for an application.*count/],
  [{ command, type, onPreempt: "checkpoint" }, /^onPreempt: checkpoint is not for an app/],
  [{ command, type, gang: true }, /^gang: is not for an application/],
  [{ command, type, interactive: true }, /^interactive: is not for an application/],
  [{ command, type, service: true, retries: 2 }, /^retries: .*always restarted/],
  [{ command, type, calls: "db" }, /^calls: no component is named "db"/],
  [
    app({ a: { command, service: true }, b: { command, after: "a" } }),
    /^components.b.after: .*calls/,
  ],
  [app({ db: { command }, b: { command, calls: "bd" } }), /b.calls: .*"bd".*nearest is "db"/],
  [app({ a: { command, calls: "b" }, b: { command, calls: "a" } }), /cycle.*a calls b calls a$/],
  [{ command, type, ports: "web", ready: { http: "wbe" } }, /^ready.http: .*"wbe"; ports has web/],
  [{ command, type, ready: { tcp: 80, http: 80 } }, /^ready: needs exactly one/],
  [{ command, type, ready: { tcp: 80, path: "/" } }, /^ready.path: is only for http/],
  [{ command, type, ready: { http: 80, path: "/a b" } }, /^ready.path: must start/],
  [{ command, type, ready: { tcp: 80, often: "1s" } }, /^ready.often: unknown key/],
  [{ command, type, ready: { tcp: 80, every: "1ms" } }, /^ready.every: must be at least 100ms/],
  [{ command, type, ready: { tcp: 80, restartAfter: "1s" } }, /^ready.restartAfter: .*a service/],
  [{ command, volumes: "data" }, /^volumes: is for an application/],
  [{ command, type, volumes: "data:/var/lib" }, /^volumes: .* cannot name a volume/],
  [{ command, type, volumes: "a-b, a_b" }, /both be ALLOT_VOLUME_A_B/],
  [
    app({ a: { command, volumes: "v" }, b: { command, volumes: "v" } }),
    /b.volumes: a has v already/,
  ],
  [{ command, type, update: { stable: "1s" } }, /^update.stable: unknown key; there are stableFor/],
  [{ command, type, update: { surge: true } }, /^update.surge: is only for a service/],
  [
    { command, type, service: true, update: { surge: true }, volumes: "v" },
    /cannot go with volumes/,
  ],
  [{ command, ports: [8080] }, /^ports: .*http=8080/],
  [{ command, ports: { http: 70_000 } }, /^ports.http: /],
  [{ command, ports: ["a-b", "A_B"] }, /both be ALLOT_PORT_A_B/],
  [{ command, ports: { a: 80, b: 80 } }, /cannot both be port 80/],
  [{ command, ports: "a=80", count: 4, maxPerAgent: 2 }, /^maxPerAgent: .*port 80 is fixed/],
  [{ command, type, ports: "a=80", count: 2, require: { name: "x" } }, /^ports: port 80 is fixed/],
  [{ image: "i", cwd: "here" }, /^cwd: .*in the image/],
  [
    app({
      "a-b": { command, ports: "c" },
      a: { command, ports: "b-c" },
      z: { command, calls: ["a-b", "a"] },
    }),
    /both be in ALLOT_ADDR_A_B_C/,
  ],
])("bad job %# is refused with %s", (job, message) => {
  expect(() => parseJob(job)).toThrow(message);
});

test("whatever is sent gives a valid spec or an InputError", () => {
  const inner = fc.dictionary(
    fc.constantFrom("tcp", "http", "path", "command", "every", "stableFor", "surge"),
    fc.jsonValue(),
  );
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), inner);
  const keys = fc.constantFrom("image", "ports", "service", "calls", "ready", "update", "volumes");
  fc.assert(
    fc.property(keys, value, (key, item) => {
      try {
        jobSpecSchema.parse(parseJob({ command, type, [key]: item }));
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
      }
    }),
    { numRuns: 1000 },
  );
});
