/** No driver stands behind the files here, so opening one gives ENXIO unless a cgroup refuses it. */
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { openInventory } from "../../src/host/gpus/inventory.ts";
import { CONTAINER_NEEDS } from "../host/image.ts";
import { inImage, openDir, rootForSuite, sh, startHost } from "../host/support.ts";
import { describeWith } from "../support/wait.ts";
import { uuidOf } from "./stand-in.ts";

/** Numbers that no real card has, in another order than the cards'. */
const MINORS = [202, 200, 201];

function hostWithGpus() {
  const dir = openDir();
  const devices = MINORS.map((minor, at) => ({ index: `${at}`, uuid: uuidOf(at), minor }));
  openInventory(dir, { listing: "", devices, complaints: [] }, { gpus: 2 }, false);
  return startHost({ dir });
}

const TRY_EACH = `echo $CUDA_VISIBLE_DEVICES; export CUDA_VISIBLE_DEVICES=0
  for file; do cat $file 2>&1 | grep -q 'not permitted' && echo closed || echo open; done`;

describeWith("a task of a root agent", CONTAINER_NEEDS, () => {
  const root = rootForSuite();

  test("can open only the GPUs that it was given, in new cgroups and in reused ones", async () => {
    const { run } = hostWithGpus();
    const folder = openDir();
    const files = [...MINORS, 254].map((minor) => `${folder}/nvidia${minor}`);
    for (const file of files) execFileSync("mknod", ["-m666", file, "c", "195", file.slice(-3)]);
    const sees = async (gpus) =>
      (await run(sh(TRY_EACH, ...files), { gpus })).stdout.replaceAll("\n", " ");
    for (const _round of [1, 2]) {
      expect(await sees([1])).toBe(`${uuidOf(1)} closed open closed open `);
      expect(await sees([])).toBe(" closed closed closed open ");
      expect(await sees([0, 1])).toBe(`${uuidOf(0)},${uuidOf(1)} open open closed open `);
    }
  });

  test("in a container has its GPU's file, the control file, and what CDI adds", async () => {
    const folder = openDir();
    writeFileSync(`${folder}/libcuda.so.1`, "the driver\n");
    const nodeOf = (minor) => ({ path: `/dev/nvidia${minor}`, major: 195, minor });
    const spec = {
      cdiVersion: "0.5.0",
      kind: "nvidia.com/gpu",
      // As if the cards had been numbered otherwise when it was written.
      devices: [{ name: "1", containerEdits: { deviceNodes: [nodeOf(202)], env: ["OWN=one"] } }],
      containerEdits: {
        deviceNodes: [{ path: "/dev/nvidia-modeset", major: 195, minor: 254 }],
        mounts: [{ hostPath: `${folder}/libcuda.so.1`, containerPath: "/usr/lib/libcuda.so.1" }],
        hooks: [
          {
            hookName: "createContainer",
            path: "/bin/sh",
            args: ["sh", "-c", "echo hooked >usr/lib/cache"],
          },
        ],
      },
    };
    writeFileSync(`${folder}/nvidia.json`, JSON.stringify(spec));
    vi.stubEnv("ALLOT_CDI_PATH", folder);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { run } = hostWithGpus();
    const script = `ls /dev | grep nvidia | grep -v uvm | xargs; cat /usr/lib/libcuda.so.1 /usr/lib/cache
      echo $OWN $CUDA_VISIBLE_DEVICES; cat /dev/nvidia200`;
    const { stdout, stderr } = await run(sh(script), { ...inImage(root), gpus: [1] });
    expect(stdout, stderr).toBe(
      `nvidia-modeset nvidia200 nvidiactl\nthe driver\nhooked\none ${uuidOf(1)}\n`,
    );
    expect(stderr).toMatch(/No such device/);
    expect((await run(sh("ls /dev /usr/lib"), inImage(root))).stdout).not.toMatch(/nvidia|cuda/);
  });
});
