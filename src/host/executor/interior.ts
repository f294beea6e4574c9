import type { ProcessSpec } from "../../protocol/process.ts";
import type { Container } from "../container/container.ts";
import type { Start } from "../launch/start.ts";
import type { Channel } from "../terminal/channel.ts";
import type { Sink } from "../terminal/tap.ts";

/** What it takes to start one more process inside a running task. */
export interface Interior {
  /** As the layers have prepared it, and how its first process was started. */
  readonly spec: ProcessSpec;
  readonly start: Start;
  readonly container: Container | undefined;
  /** All of the task's live processes. */
  pids(): number[];
  /** A terminal's screen goes to `sink`. */
  openChannel(stdin: NonNullable<ProcessSpec["stdin"]>, sink: Sink): Channel;
  openOutput(): [reader: number, writer: number];
}
