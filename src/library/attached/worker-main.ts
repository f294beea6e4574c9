/** The program of a custom executor. */
import { loadCallbacks } from "./task.ts";
import { runWorker } from "./worker.ts";

runWorker(loadCallbacks);
