import type { OnTransfer } from "../../client/transfers.ts";
import { ProgressBar } from "./progress.ts";

const MIB = 2 ** 20;

/** A bar for each sending or fetching, which counts in MiB. */
export function showTransfers(): OnTransfer {
  let bar: ProgressBar | undefined;
  return (transfer) => {
    if (transfer === undefined) {
      bar?.close();
      bar = undefined;
      return;
    }
    const total = Math.ceil(transfer.totalBytes / MIB);
    const done = Math.min(total, Math.floor(transfer.doneBytes / MIB));
    bar ??= new ProgressBar();
    bar.update({ label: `${transfer.label} (MiB)`, done, total, detail: "" });
  };
}
