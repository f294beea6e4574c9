/** A program called nvidia-smi, which answers in the real one's formats from files beside it. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { replaceFileSync } from "../../src/runtime/files.ts";

export const uuidOf = (digit: number, kind = "GPU") =>
  `${kind}-${String(digit).repeat(8)}-0000-4000-8000-000000000000`;

export const A100 = { model: "NVIDIA A100-SXM4-80GB", memory: 81920 };
export const T4 = { model: "Tesla T4", memory: 15360 };

const SCRIPT = `#!/bin/sh
case $1 in
  -L) cat "\${0%/*}/listing"; ! grep -q ^Unable "\${0%/*}/listing" ;;
  -q) cat "\${0%/*}/$4.xml" ;;
  --query-gpu=uuid,index,utilization.gpu,memory.used)
    if [ "$3" = -i ]; then grep "^$4" "\${0%/*}/loads"
    else ! grep ^Unable "\${0%/*}/listing" && cat "\${0%/*}/loads"; fi ;;
  pmon) case $7 in *,*,*,*,*) exit 2 ;; esac
    grep -E "^(#| +($(echo "$7" | tr , '|')) )" "\${0%/*}/processes" ;;
  *) exit 2 ;;
esac
`;

const memoryOf = (total) => `<fb_memory_usage><total>${total} MiB</total></fb_memory_usage>`;

function reportOf({ model, memory, uuid, minor, instances }) {
  const parts = instances?.map(
    (
      { memory },
      at,
    ) => `<mig_device><index>${at}</index><gpu_instance_id>${at + 1}</gpu_instance_id>
      <compute_instance_id>0</compute_instance_id>${memoryOf(memory)}</mig_device>`,
  );
  return `<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log><gpu id="00000000:0${minor}:00.0">
  <product_name>${model}</product_name>
  <mig_mode><current_mig>${parts ? "Enabled" : "N/A"}</current_mig></mig_mode>
  <mig_devices>${parts?.join("") || "None"}</mig_devices>
  <uuid>${uuid}</uuid><minor_number>${minor}</minor_number>${memoryOf(memory)}
</gpu></nvidia_smi_log>`;
}

function linesOf({ model, uuid, minor, instances = [], isOffTheBus }, index) {
  if (isOffTheBus)
    return `Unable to determine the device handle for gpu 0000:0${minor}:00.0: Unknown Error`;
  const parts = instances.map(
    ({ profile, uuid }, at) => `  MIG ${profile.padEnd(11)} Device  ${at}: (UUID: ${uuid})`,
  );
  return [`GPU ${index}: ${model} (UUID: ${uuid})`, ...parts].join("\n");
}

/** Returns a PATH that finds it. Call it again to change the machine's cards. */
export function installNvidiaSmi(parent: string, cards): string {
  const folder = join(parent, "nvidia");
  if (mkdirSync(folder, { recursive: true }))
    writeFileSync(join(folder, "nvidia-smi"), SCRIPT, { mode: 0o755 });
  for (const card of cards) replaceFileSync(join(folder, `${card.uuid}.xml`), reportOf(card));
  replaceFileSync(join(folder, "listing"), `${cards.map(linesOf).join("\n")}\n`);
  return `${folder}:${process.env.PATH}`;
}

/** Sets what is on each card, in the order of the listing. A process is `[pid, percent, MiB]`. */
export function setLoads(parent: string, cards): void {
  const row = (cells) => cells.map((cell) => `${cell}`.padStart(8)).join(" ");
  const rows = cards.flatMap(({ processes = [] }, index) =>
    (processes.length > 0 ? processes : [["-", "-", "-"]]).map(([pid, sm, fb]) =>
      row([index, pid, "C", sm, "-", "-", "-", "-", "-", fb, 0, "a, b 7"]),
    ),
  );
  const titles = [
    `#${row("gpu pid type sm mem enc dec jpg ofa fb ccpm command".split(" "))}`,
    `#${row("Idx # C/G % % % % % % MB MB name".split(" "))}`,
  ];
  const loads = cards.map(({ uuid, percent, mib }, at) => `${uuid}, ${at}, ${percent}, ${mib}\n`);
  replaceFileSync(join(parent, "nvidia", "processes"), `${[...titles, ...rows].join("\n")}\n`);
  replaceFileSync(join(parent, "nvidia", "loads"), loads.join(""));
}
