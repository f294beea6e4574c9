/** Version 2 of cgroups has no file that closes a device. It asks a BPF program at each `open`. */
import { closeSync, openSync } from "node:fs";
import { getSystemErrorName } from "node:util";
import { type Libc, loadLibc } from "../system/libc.ts";
import type { DeviceNumber } from "./hierarchy.ts";

const SYS_BPF: Partial<Record<string, number>> = { x64: 321, arm64: 280 };
const [PROG_LOAD, PROG_ATTACH] = [5, 8];
const [PROG_TYPE_CGROUP_DEVICE, ATTACH_CGROUP_DEVICE] = [15, 6];
/** Programs that others have attached, such as systemd's, still have their say. */
const ALLOW_MULTI = 2;
const CHARACTER_DEVICE = 2;

const [LOAD_WORD, AND, MOVE] = [0x61, 0x57, 0xb7];
const [JUMP_IF_EQUAL, JUMP_IF_NOT, EXIT] = [0x15, 0x55, 0x95];
const [VERDICT, QUESTION, KIND, MAJOR, MINOR] = [0, 1, 2, 3, 4];
const INSTRUCTION_BYTES = 8;

type Instruction = [code: number, to: number, from: number, offset: number, constant: number];

/** A jump's offset is the number of instructions that it skips. */
function programFor(closed: readonly DeviceNumber[]): Instruction[] {
  const tests = closed.flatMap(({ major, minor }, at): Instruction[] => [
    [JUMP_IF_NOT, MAJOR, 0, 1, major],
    [JUMP_IF_EQUAL, MINOR, 0, 2 * (closed.length - at), minor],
  ]);
  return [
    [LOAD_WORD, KIND, QUESTION, 0, 0],
    [AND, KIND, 0, 0, 0xffff],
    [LOAD_WORD, MAJOR, QUESTION, 4, 0],
    [LOAD_WORD, MINOR, QUESTION, 8, 0],
    [JUMP_IF_NOT, KIND, 0, tests.length, CHARACTER_DEVICE],
    ...tests,
    [MOVE, VERDICT, 0, 0, 1],
    [EXIT, 0, 0, 0, 0],
    [MOVE, VERDICT, 0, 0, 0],
    [EXIT, 0, 0, 0, 0],
  ];
}

function bpf(libc: Libc, command: number, fields: readonly number[]): number {
  const attributes = Uint32Array.from(fields);
  const result = libc.bpf(SYS_BPF[process.arch] ?? -1, command, attributes, attributes.byteLength);
  if (result < 0) throw new Error(`cannot close devices (${getSystemErrorName(-libc.errno())})`);
  return result;
}

function halves(address: number): number[] {
  return [address % 2 ** 32, Math.floor(address / 2 ** 32)];
}

/** Returns a descriptor of the loaded program. `closed` must not be empty. */
export function loadDeviceFilter(closed: readonly DeviceNumber[]): number {
  const libc = loadLibc();
  if (libc === undefined) throw new Error("cannot close devices without koffi");
  const program = programFor(closed);
  const bytes = program.length * INSTRUCTION_BYTES;
  // The zero after the program is the name of its licence, which this one has no need of.
  const { address, memory, unmap } = libc.mapShared(bytes + 1);
  try {
    const view = new DataView(memory);
    for (const [at, [code, to, from, offset, constant]] of program.entries()) {
      view.setUint16(at * INSTRUCTION_BYTES, code | (to << 8) | (from << 12), true);
      view.setInt16(at * INSTRUCTION_BYTES + 2, offset, true);
      view.setInt32(at * INSTRUCTION_BYTES + 4, constant, true);
    }
    const places = [...halves(address), ...halves(address + bytes)];
    return bpf(libc, PROG_LOAD, [PROG_TYPE_CGROUP_DEVICE, program.length, ...places]);
  } finally {
    unmap();
  }
}

/** The program stays until the cgroup is removed. */
export function attachDeviceFilter(folder: string, closed: readonly DeviceNumber[]): void {
  const opened = [loadDeviceFilter(closed)];
  try {
    opened.unshift(openSync(folder, "r"));
    bpf(loadLibc() as Libc, PROG_ATTACH, [...opened, ATTACH_CGROUP_DEVICE, ALLOW_MULTI]);
  } finally {
    for (const fd of opened) closeSync(fd);
  }
}
