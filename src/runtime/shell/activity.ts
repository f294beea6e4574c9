/** Tells a process how much work its actors have. */

let watcher = (_inputs: number): void => {};

export function watchSteps(onStep: (inputs: number) => void): void {
  watcher = onStep;
}

export function countStep(inputs: number): void {
  watcher(inputs);
}
