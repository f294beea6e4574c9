/** Patterns of files, for `find` to match: it runs as the task's user, and never backtracks. */

const TOKEN = /(?<=^|\/)\*\*(?:\/|$)|\*+|\[[!^]?[^\]/]+\]|\\?./gsu;

/**
 * A POSIX extended expression for a relative path. `*` and `?` stay within a name, `**` is any
 * number of folders, and `[a-z]` and `{a,b}` are choices. Undefined if the pattern is not well made.
 */
export function globToRegex(pattern: string): string | undefined {
  let [regex, depth] = ["", 0];
  for (const [token] of pattern.matchAll(TOKEN)) {
    if (token === "{") depth++;
    const part = translate(token, depth > 0);
    if (part === undefined) return undefined;
    if (token === "}" && depth > 0) depth--;
    regex += part;
  }
  return depth === 0 ? regex : undefined;
}

function translate(token: string, isInBraces: boolean): string | undefined {
  if (token === "**/") return "([^/]+/)*";
  if (token.startsWith("*")) return "[^/]*";
  if (token === "?") return "[^/]";
  if (token.startsWith("[")) return setOf(token.slice(1, -1));
  const punctuation = isInBraces && { "{": "(", ",": "|", "}": ")" }[token];
  return punctuation || token.replace(/^\\(?=.)/s, "").replace(/[.[\\()*+?{|^$]/, "\\$&");
}

function setOf(inside: string): string | undefined {
  const isNegated = /^[!^]./.test(inside);
  const members = inside.slice(isNegated ? 1 : 0);
  const isBackwards = [...members.matchAll(/(.)-(.)/g)].some(([, from = "", to = ""]) => from > to);
  if (members === "" || members === "^" || members.includes("[") || isBackwards) return undefined;
  return isNegated ? `[^/${members}]` : `[${members}]`;
}
