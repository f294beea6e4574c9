/** Colours are defined once, in the style sheet. A canvas has to look them up. */
import { Store } from "./store.ts";

const SERIES_COLOURS = 8;

const darkness = matchMedia("(prefers-color-scheme: dark)");
export const isDark = new Store(darkness.matches);

const looked = new Map<string, string>();
darkness.addEventListener("change", () => {
  looked.clear();
  isDark.set(darkness.matches);
});

export function cssValue(name: string): string {
  const value =
    looked.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  looked.set(name, value);
  return value;
}

export function font(px: number, weight = 400): string {
  return `${weight} ${px}px ${cssValue("sans")}`;
}

export function seriesTone(index: number): string {
  return `series-${index % SERIES_COLOURS}`;
}

const roleTones = new Map<string, string>();

/** A role keeps the colour that it was first given, in every view. */
export function roleTone(role: string): string {
  const tone = roleTones.get(role) ?? seriesTone(roleTones.size);
  roleTones.set(role, tone);
  return tone;
}

/** Gives out colours so that few roles get the same ones at each visit, and of many the busiest differ. */
export function assignRoleTones(roles: readonly { name: string; dominantShare: number }[]): void {
  const ordered =
    roles.length > SERIES_COLOURS
      ? roles.toSorted((a, b) => b.dominantShare - a.dominantShare)
      : roles;
  for (const { name } of ordered) roleTone(name);
}

/** A style that sets the colour of a dot, a bar or a badge. */
export function toned(tone: string): Record<string, string> {
  return { "--tone": `var(--${tone})` };
}
