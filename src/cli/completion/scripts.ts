/**
 * Both ask `allot __complete -- WORD…`, so they never go out of date. It prints a candidate on each
 * line, with a tab and its description; or `:files`, to have the shell complete a path.
 */

export const BASH = `_allot() {
  local word about words
  # COMP_WORDS is also split at = and :, which would hide where a flag's value ends.
  read -ra words <<<"\${COMP_LINE:0:COMP_POINT}"
  [[ \${COMP_LINE:COMP_POINT-1:1} == ' ' ]] && words+=('')
  COMPREPLY=()
  while IFS=$'\\t' read -r word about; do
    if [[ $word == :files ]]; then compopt -o default 2>/dev/null; else COMPREPLY+=("$word"); fi
  done < <("$1" __complete -- "\${words[@]:1}" 2>/dev/null)
}
complete -F _allot allot
`;

export const ZSH = `#compdef allot
_allot() {
  local line
  local -a found
  compset -P '--*='
  for line in \${(f)"$($words[1] __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"}; do
    [[ $line == :files ]] && { _files; return; }
    found+=("\${\${line//:/\\\\:}/$'\\t'/:}")
  done
  _describe allot found
}
if [[ $funcstack[1] == _allot ]]; then _allot "$@"; else compdef _allot allot; fi
`;
