/** What a cluster's services have logged. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export interface LogLine {
  readonly msg: string;
  readonly time: number;
  readonly pid: number;
  readonly epoch?: number;
  readonly term?: number;
  /** Of an agent that is lost. */
  readonly agent?: string;
  readonly hasFrozen?: boolean;
}

/** The lines with this message in every log whose name holds `service`, oldest first. */
export function logged(dir: string, message: string, service = ""): LogLine[] {
  const ending = `"msg":${JSON.stringify(message)}}`;
  return readdirSync(join(dir, "logs"))
    .filter((name) => name.includes(service))
    .flatMap((name) => readFileSync(join(dir, "logs", name), "utf8").split("\n"))
    .filter((line) => line.startsWith("{") && line.endsWith(ending))
    .map((line): LogLine => JSON.parse(line))
    .sort((a, b) => a.time - b.time);
}

/** A line for each time that a master or a batch scheduler took over. The last is in charge. */
export function takeovers(dir: string, of: "master" | "batch"): LogLine[] {
  const rank = ({ epoch, term }: LogLine): number => epoch ?? term ?? 0;
  return logged(dir, of === "master" ? "leading" : "active", of).sort((a, b) => rank(a) - rank(b));
}
