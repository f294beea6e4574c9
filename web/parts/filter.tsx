import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { linkWith, replace, useAddress } from "../lib/address.ts";

const TYPING_PAUSE_MS = 150;
const MAX_FILTER_CHARS = 100;

/** A text field whose value is a parameter of the address. */
export function Filter({ param, label }: { param: string; label: string }): VNode {
  const applied = useAddress().params[param] ?? "";
  const [typed, setTyped] = useState<string | null>(null);
  useEffect(() => {
    if (typed === null) return;
    const timer = setTimeout(() => {
      replace(linkWith({ [param]: typed, cursor: null }));
      setTyped(null);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, param]);
  return (
    <input
      type="search"
      name={param}
      aria-label={label}
      placeholder={label}
      autocomplete="off"
      spellcheck={false}
      maxLength={MAX_FILTER_CHARS}
      value={typed ?? applied}
      onInput={({ currentTarget }) => setTyped(currentTarget.value)}
    />
  );
}

interface SelectProps {
  param: string;
  label: string;
  /** What the empty value is called. */
  none: string;
  options: readonly string[];
}

export function Select({ param, label, none, options }: SelectProps): VNode {
  const value = useAddress().params[param] ?? "";
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => replace(linkWith({ [param]: event.currentTarget.value, cursor: null }))}
    >
      {[...new Set(["", ...options, value])].map((option) => (
        <option key={option} value={option}>
          {option || none}
        </option>
      ))}
    </select>
  );
}
