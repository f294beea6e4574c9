import { expect, onTestFinished, test, vi } from "vitest";
import { statedGpus, takeInventory } from "../../src/host/gpus/inventory.ts";
import { surveyGpus } from "../../src/host/gpus/nvidia-smi.ts";
import { openDir } from "../host/support.ts";
import { A100, installNvidiaSmi, T4, uuidOf } from "./stand-in.ts";

const INSTANCES = [
  { profile: "3g.40gb", memory: 40192, uuid: uuidOf(7, "MIG") },
  { profile: "1g.20gb", memory: 19968, uuid: uuidOf(8, "MIG") },
];
const CARDS = [
  { ...T4, uuid: uuidOf(0), minor: 2 },
  { ...A100, uuid: uuidOf(1), minor: 0 },
  { ...A100, uuid: uuidOf(2), minor: 1, instances: INSTANCES },
];

function survey(cards) {
  vi.stubEnv("PATH", installNvidiaSmi(openDir(), cards));
  onTestFinished(() => void vi.unstubAllEnvs());
  return surveyGpus();
}

const uuids = (devices) => devices.map(({ uuid }) => uuid);

test("cards and MIG instances are devices, each with its model, memory, UUID and file", async () => {
  expect((await survey(CARDS)).devices).toMatchObject([
    { index: "0", model: "Tesla T4", memoryMiB: 15360, uuid: uuidOf(0), minor: 2 },
    { index: "1", model: "NVIDIA A100-SXM4-80GB", memoryMiB: 81920, uuid: uuidOf(1), minor: 0 },
    { index: "2:0", model: "3g.40gb", memoryMiB: 40192, uuid: uuidOf(7, "MIG"), minor: 1 },
    { index: "2:1", model: "1g.20gb", memoryMiB: 19968, uuid: uuidOf(8, "MIG"), minor: 1 },
  ]);
});

test("a card with MIG on and no instance is not lent", async () => {
  const { devices } = await survey([{ ...CARDS[2], instances: [] }]);
  expect(devices).toMatchObject([{ problem: "MIG is on, with no instance" }]);
});

test.each([
  ["", []],
  ["1, 0", [uuidOf(1), uuidOf(0)]],
  ["1,-1,0", [uuidOf(1)]],
  ["GPU-0000", [uuidOf(0)]],
  ["2", uuids(INSTANCES)],
  [uuidOf(8, "MIG"), [uuidOf(8, "MIG")]],
])(
  "an agent under CUDA_VISIBLE_DEVICES=%s offers only those",
  async (CUDA_VISIBLE_DEVICES, own) => {
    const { offered, others } = takeInventory(await survey(CARDS), {}, undefined, {
      CUDA_VISIBLE_DEVICES,
    });
    expect(uuids(offered)).toEqual(own);
    expect(others).toHaveLength(4 - own.length);
  },
);

test("a card that falls off the bus keeps its position, lets in no other, and comes back", async () => {
  const declared = { gpus: 2 };
  const before = takeInventory(await survey(CARDS), declared);
  const broken = await survey([{ ...CARDS[0], isOffTheBus: true }, ...CARDS.slice(1)]);
  const during = takeInventory(broken, declared, before);
  expect(statedGpus(during, broken, declared)).toMatchObject([
    { uuid: uuidOf(0), problem: expect.stringMatching(/^Unable to determine.*0000:02:00.0/) },
    { uuid: uuidOf(1), problem: undefined },
  ]);
  expect(takeInventory(await survey(CARDS), declared, during)).toEqual(before);
});

test("cards that are broken or missing at the start are stated with the reason", async () => {
  const found = await survey([{ ...CARDS[0], isOffTheBus: true }, CARDS[1]]);
  const stated = statedGpus(takeInventory(found, { gpus: 3 }), found, { gpus: 3 });
  expect(stated.map(({ problem }) => problem?.slice(0, 9))).toEqual([
    undefined,
    "Unable to",
    "--gpus co",
  ]);
});

test("without the tool, the operator's word counts", () => {
  const env = { CUDA_VISIBLE_DEVICES: "4,GPU-a1" };
  expect(takeInventory(undefined, { gpus: 2, gpuType: "v100" }, undefined, env).offered).toEqual([
    { index: "4", model: "v100" },
    { index: "GPU-a1", model: "v100" },
  ]);
  expect(takeInventory(undefined, {}).offered).toEqual([]);
});
