/** Slurm's filename patterns, such as `%x-%4a.out`, for both a job's script and its steps. */

/** Slurm pads a number to no more digits. */
const MAX_PADDING = 10;

/** Slurm's `NO_VAL`, which `%a` gives outside an array. */
export const NO_INDEX = "4294967294";

/** What each letter stands for. Only numbers are padded. A backslash turns them all off. */
export function fillPattern(
  pattern: string,
  numbers: Readonly<Record<string, string>>,
  words: Readonly<Record<string, string>>,
): string {
  if (pattern.includes("\\")) return pattern.replace(/\\(\\?)/g, "$1");
  return pattern.replace(/%(\d*)(.)/g, (whole, width: string, letter: string) => {
    const padding = Math.min(Number(width), MAX_PADDING);
    return letter === "%"
      ? "%"
      : (numbers[letter]?.padStart(padding, "0") ?? words[letter] ?? whole);
  });
}

/** Whether it holds one of these letters. */
export function hasPattern(pattern: string, letters: string): boolean {
  const used = pattern.includes("\\") ? [] : [...pattern.matchAll(/%\d*(.)/g)];
  return used.some(([, letter = ""]) => letters.includes(letter));
}
