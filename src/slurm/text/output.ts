import { write } from "../../cli/display/streams.ts";

const LINES_PER_WRITE = 1000;

/** As they are, since a format may hold tabs: the caller makes users' text printable. */
export async function print(lines: Iterable<string> | AsyncIterable<string>): Promise<void> {
  let [text, count] = ["", 0];
  for await (const line of lines) {
    text += `${line}\n`;
    if (++count % LINES_PER_WRITE > 0) continue;
    if (!(await write(process.stdout, text))) return;
    text = "";
  }
  await write(process.stdout, text);
}
