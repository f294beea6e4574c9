import { resolve } from "node:path";
import { type ComponentFile, type JobFile, parseJob, toJobFile } from "../job-file/job.ts";
import { checked } from "./checked.ts";

/** Checks a program's job, and adds what it takes from this process. */
export function prepareJob(job: JobFile): JobFile {
  return checked("job", () => toJobFile(parseJob(withAbsoluteCwd(job), { env: process.env })));
}

/** A relative `cwd` starts from this process's directory, though that is not the default. */
function withAbsoluteCwd<Part extends ComponentFile>(part: Part): Part {
  const { cwd, components } = (part ?? {}) as JobFile;
  if (typeof components === "object" && components !== null && !Array.isArray(components)) {
    const each = Object.entries(components).map(([name, own]) => [name, withAbsoluteCwd(own)]);
    return { ...part, components: Object.fromEntries(each) };
  }
  const isRelative = typeof cwd === "string" && !["", "sandbox"].includes(cwd) && !part.image;
  return isRelative ? { ...part, cwd: resolve(cwd) } : part;
}
