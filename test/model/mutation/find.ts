/** Finds the stores and the fencing checks in source text, and puts each behind a switch. */
import { posix } from "node:path";
import { parseAst } from "vitest/node";

/** What tells a process, a writer or a session from the one that it replaced. */
const FENCE_WORDS = new Set(
  "epoch term generation incarnation life birth session nonce".split(" "),
);

/** What each comparison gives for equal operands. */
const IF_EQUAL = { "===": true, "<=": true, ">=": true, "!==": false, "<": false, ">": false };

export interface Mutant {
  readonly id: number;
  readonly kind: "store" | "check";
  /** As `path:line`. */
  readonly place: string;
  /** Its function and its code, which stay the same when it moves. */
  readonly name: string;
}

/** A node of the syntax tree, with the named function that it is in. */
interface Found {
  readonly path: string;
  readonly node;
  readonly within?;
}

type Sources = ReadonlyMap<string, string>;

/** Takes source texts by path, and returns those that it changed. See switches.ts. */
export function instrument(sources: Sources): { mutants: Mutant[]; changed: Map<string, string> } {
  const all = [...sources].flatMap(([path, text]) => nodesOf(path, parseAst(text, { lang: "ts" })));
  const edits = new Map<string, [at: number, text: string][]>();
  const wrap = ({ path, node }: Found, before: string, after: string): void => {
    const call = `globalThis.switches.${before}`;
    edits.set(path, [...(edits.get(path) ?? []), [node.start, call], [node.end, after]]);
  };
  const mutants: Mutant[] = [];
  const add = (kind: Mutant["kind"], { path, node, within }: Found): number => {
    const text = sources.get(path);
    const place = `${path}:${text.slice(0, node.start).split("\n").length}`;
    const code = text.slice(node.start, node.end).replace(/\s+/g, " ").slice(0, 90);
    const name = `${within?.id.name ?? posix.basename(path)}: ${code}`;
    return mutants.push({ id: mutants.length, kind, place, name }) - 1;
  };
  const writes = all.filter(({ node }) => isWrite(node));
  for (const store of findStores(all, writes))
    wrap(store, `store(${add("store", store)}, () => (`, "))");
  for (const write of writes) wrap(write, "write(() => (", "))");
  for (const check of all.filter(({ node }) => isFencingCheck(node)))
    wrap(check, `check(${add("check", check)}, ${IF_EQUAL[check.node.operator]}, `, ")");
  const changed = new Map([...edits].map(([path, list]) => [path, edit(sources.get(path), list)]));
  return { mutants, changed };
}

function nodesOf(path: string, node, within?): Found[] {
  if (typeof node !== "object" || node === null) return [];
  const inner = node.type === "FunctionDeclaration" ? node : within;
  const below = Object.values(node).flatMap((part) => nodesOf(path, part, inner));
  return typeof node.type === "string" ? [{ path, node, within }, ...below] : below;
}

function edit(text: string, insertions: [at: number, text: string][]): string {
  const parts: string[] = [];
  let from = 0;
  for (const [at, inserted] of insertions.toSorted(([a], [b]) => a - b)) {
    parts.push(text.slice(from, at), inserted);
    from = at;
  }
  return parts.join("") + text.slice(from);
}

/** The last name in `a.b?.c`. */
function nameOf(node): string | undefined {
  if (node.type === "MemberExpression") return node.property.name;
  return node.expression ? nameOf(node.expression) : node.name;
}

function isFencingCheck({ type, operator, left, right }): boolean {
  if (type !== "BinaryExpression" || !(operator in IF_EQUAL)) return false;
  const sides = [left, right];
  if (sides.some((side) => side.type === "Literal" || side.name === "undefined")) return false;
  const lastWord = (side) =>
    nameOf(side)
      ?.split(/(?=[A-Z])/)
      .at(-1)
      .toLowerCase();
  return sides.some((side) => FENCE_WORDS.has(lastWord(side)));
}

/** A `store` effect, or a push onto the `records` that a scheduler stores at the end of its step. */
function isWrite(node): boolean {
  if (node.type === "ObjectExpression")
    return node.properties.some(
      ({ key, value }) => key?.name === "type" && value.value === "store",
    );
  const { type, callee } = node;
  return (
    type === "CallExpression" && nameOf(callee) === "push" && nameOf(callee.object) === "records"
  );
}

/** A function that only stores what it is handed is not taken out whole, but call by call. */
function findStores(all: readonly Found[], candidates: readonly Found[]): Found[] {
  return [
    ...new Set(
      candidates.flatMap((found) => {
        const calls = isHandedRecord(found) ? callsOf(all, found) : [];
        return calls.length === 0 ? found : findStores(all, calls);
      }),
    ),
  ];
}

/** Whether the last parameter of the function around it is the record, or goes into it whole. */
function isHandedRecord({ path, node, within }: Found): boolean {
  if (within === undefined) return false;
  const locals = nodesOf(path, within.body).filter((one) => one.node.type === "VariableDeclarator");
  const holds = (part): boolean => {
    if (part.type === "TSAsExpression") return holds(part.expression);
    if (part.type === "CallExpression") return part.arguments.slice(-1).some(holds);
    if (part.type === "ObjectExpression")
      return part.properties.some(({ value, argument }) => holds(value ?? argument));
    if (part.type !== "Identifier") return false;
    const value = locals.find((one) => one.node.id.name === part.name)?.node.init;
    return value ? holds(value) : part.name === within.params.at(-1)?.name;
  };
  return holds(node);
}

function callsOf(all: readonly Found[], { path: home, within }: Found): Found[] {
  const { name } = within.id;
  const imports = all.filter(
    ({ path, node }) =>
      node.type === "ImportDeclaration" &&
      posix.join(posix.dirname(path), node.source.value) === home &&
      node.specifiers.some(({ local }) => local.name === name),
  );
  const paths = new Set([home, ...imports.map(({ path }) => path)]);
  return all.filter(
    (found) =>
      found.node.type === "CallExpression" &&
      found.node.callee.name === name &&
      found.within !== within &&
      paths.has(found.path),
  );
}
