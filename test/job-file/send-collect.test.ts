import { expect, test } from "vitest";
import { parseJob, toJobFile } from "../../src/job-file/job.ts";

const parse = (keys, overrides = {}) =>
  parseJob({ command: "true", ...keys }, { cwd: "/work", overrides });

test("with send, tasks run in the sandbox unless told otherwise, and flags add to a file's", () => {
  const [plain] = parse({ send: "a,b/", collect: "./out/" }, { send: ["../data"] }).components;
  expect(plain).toMatchObject({ send: ["/work/a,b", "/data"], collect: ["out"] });
  expect(plain.cwd).toBeUndefined();
  expect(parse({ send: "a", cwd: "/x" }).components[0].cwd).toBe("/x");
  expect(parse({ send: "a", image: "i" }).components[0].cwd).toBe(".");
});

test("mounts have a default target and mode, and a job with files reads back the same", () => {
  const job = parse({
    image: "i",
    send: "a",
    collect: "*",
    mounts: ["/home/", "data:ro", "/a:/b:rw"],
  });
  expect(job.components[0].mounts).toEqual([
    { source: "/home", target: "/home", isReadOnly: false },
    { source: "/work/data", target: "/work/data", isReadOnly: true },
    { source: "/a", target: "/b", isReadOnly: false },
  ]);
  expect(parseJob(toJobFile(job))).toEqual(job);
});

test.each([
  [{ send: ["a/x", "b/x"] }, /would both be "x"/],
  [{ send: "/" }, /whole machine/],
  [{ collect: "../x" }, /leads out of the sandbox/],
  [{ collect: "/etc/*" }, /leads out of the sandbox/],
  [{ collect: "{a,b" }, /not closed/],
  [{ collect: "[z-a]" }, /wrong range/],
  [{ collect: "x", service: true, type: "auto" }, /give a service a volume/],
  [{ mounts: "/data" }, /needs an image/],
  [{ image: "i", mounts: "/a:b" }, /is not SRC\[:DST\]\[:ro\]/],
  [{ image: "i", mounts: "/a:/sandbox/a" }, /the container's own/],
  [{ image: "i", mounts: ["/a", "/b:/a/b"] }, /within the mount at \/a/],
])("%j is refused", (keys, why) => {
  expect(() => parse(keys)).toThrow(why);
});
