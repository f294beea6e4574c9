/** All that chooses what is shown is in the address's fragment, so it can be shared and gone back to. */
import { Store, useStore } from "./store.ts";

export type Params = Readonly<Record<string, string | number | null | undefined>>;

export const fragment = new Store(location.hash);
addEventListener("hashchange", () => fragment.set(location.hash));

function parse(hash: string): { path: string; params: Record<string, string | undefined> } {
  const [, path = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  return { path, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function useAddress(): ReturnType<typeof parse> {
  return parse(useStore(fragment));
}

/** Empty values are left out. */
export function withQuery(path: string, params: Params = {}): string {
  const given = Object.entries(params).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return given.length === 0 ? path : `${path}?${query}`;
}

export function linkTo(path: string, params?: Params): string {
  return withQuery(`#/${path}`, params);
}

/** The present address, with some of its parameters changed. */
export function linkWith(changes: Params): string {
  const { path, params } = parse(fragment.value);
  return linkTo(path, { ...params, ...changes });
}

export function go(link: string): void {
  location.hash = link;
}

/** For a change that the back button should pass over, such as a keystroke in a filter. */
export function replace(link: string): void {
  history.replaceState(null, "", link);
  fragment.set(location.hash);
}
