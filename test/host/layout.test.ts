import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { makeLayout } from "../../src/host/folder/layout.ts";
import { describeWith } from "../support/wait.ts";
import { openDir } from "./support.ts";

describeWith("an agent's folder", ["root", "mount"], () => {
  test("opens again after its disk has turned read-only", () => {
    const dir = openDir();
    const layout = makeLayout(dir);
    execFileSync("mount", ["-o", "bind,ro", dir, dir]);
    try {
      expect(makeLayout(dir)).toEqual(layout);
    } finally {
      execFileSync("umount", [dir]);
    }
  });
});
