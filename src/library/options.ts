/** The options of frameworks and function pools. A module is a path or a file URL of an ES module. */

export interface FrameworkOptions {
  /** For people: several frameworks may share one. */
  name: string;
  /** By default the user's name. */
  role?: string | undefined;
  /** Schedulers with one id are one framework: one is active, and the others stand by. */
  id?: string | undefined;
  /** How long its tasks outlive a scheduler that has gone silent; `1m` by default. */
  failoverTimeout?: string | undefined;
  /** The modules of its custom executors, by the key that launches name them with. */
  executors?: Readonly<Record<string, string | URL>> | undefined;
}

export interface SpawnOptions {
  /** Its default export is the callbacks. */
  module: string | URL;
  /** Also its id: a second copy of the same name stands by. By default a new one, after the file. */
  name?: string | undefined;
  role?: string | undefined;
  /** `1d` by default. */
  failoverTimeout?: string | undefined;
  executors?: Readonly<Record<string, string | URL>> | undefined;
  /** Of the scheduler itself: 0.1 CPU by default, and memory like `256M`. */
  cpus?: number | string | undefined;
  mem?: string | undefined;
  env?: Readonly<Record<string, string>> | undefined;
}

export interface SpawnedFramework {
  /** `USER/NAME`. */
  readonly id: string;
  readonly name: string;
  /** The id of the job that runs the scheduler, and has its output. */
  readonly job: string;
}

export interface FunctionsOptions {
  /** Its exports are the functions. */
  module: string | URL;
  /** The most that run at once; 1 by default. */
  workers?: number | undefined;
  /** Of each worker: 1 CPU by default, and memory like `512M`. */
  cpus?: number | undefined;
  mem?: string | undefined;
  gpus?: number | undefined;
  /** The models of GPU that will do. */
  gpuType?: string | readonly string[] | undefined;
  role?: string | undefined;
  /** Agent attributes, each with the values that will do. */
  require?: Readonly<Record<string, string | readonly string[]>> | undefined;
  env?: Readonly<Record<string, string>> | undefined;
  /** How often a call is made again after its worker has died; 0 by default. */
  retries?: number | undefined;
}
