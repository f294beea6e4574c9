/** Tells a process when its actors have begun to do real work. */

let stepsLeft = Infinity;
let onBusy = (): void => {};

export function afterSteps(steps: number, callback: () => void): void {
  stepsLeft = steps;
  onBusy = callback;
}

export function countStep(): void {
  if (--stepsLeft === 0) onBusy();
}
