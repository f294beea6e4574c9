/** Slurm's expressions of features, such as `(a100|h100)&ib`. */
import { InputError, quote } from "../errors.ts";

const MAX_CHOICES = 256;
const MAX_DEPTH = 16;

/** Any of the choices will do, and each needs all its features. */
type Choices = string[][];

/**
 * As the values of a constraint: `a100&ib` and `h100&ib`. Slurm reads from left to right, and its
 * `&` binds no tighter than its `|`. `nodes` is how many the job has, if that is known.
 */
export function readFeatures(text: string, nodes: number | undefined): string[] {
  const tokens = text.match(/[&|,()[\]]|[^&|,()[\]\s]+/g) ?? [];
  const malformed = new InputError(`${quote(text)} is not a list of features like a&b or a|b`);

  function term(depth: number): Choices {
    const token = tokens.shift() ?? "|";
    if (token !== "(" && token !== "[") {
      if (/^[&|,)\]]$/.test(token)) throw malformed;
      return [[withoutCount(token, nodes)]];
    }
    if (depth === MAX_DEPTH) throw malformed;
    const inner = expression(depth + 1);
    if (tokens.shift() !== (token === "(" ? ")" : "]")) throw malformed;
    if (token === "[" && inner.length > 1 && nodes !== 1)
      throw new InputError("a choice that all nodes must make alike is not supported: name one");
    return inner;
  }

  function expression(depth: number): Choices {
    let choices = term(depth);
    while (/^[&|,]$/.test(tokens[0] ?? "")) {
      const isEither = tokens.shift() === "|";
      const next = term(depth);
      choices = isEither
        ? [...choices, ...next]
        : choices.flatMap((one) => next.map((other) => [...one, ...other]));
      if (choices.length > MAX_CHOICES) throw new InputError(`has over ${MAX_CHOICES} choices`);
    }
    return choices;
  }

  const choices = expression(0);
  if (tokens.length > 0) throw malformed;
  return [...new Set(choices.map((all) => [...new Set(all)].join("&")))];
}

/** `ib*2` asks for two nodes with the feature, which is all of them if the job has two. */
function withoutCount(token: string, nodes: number | undefined): string {
  const [feature = "", count] = token.split("*");
  if (count === undefined || (feature !== "" && Number(count) === nodes)) return feature;
  throw new InputError(`${quote(token)}: a feature of only some nodes is not supported`);
}
