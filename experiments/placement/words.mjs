// Word count over the network: `node words.mjs store HOST PORT`, or `count URL BLOCKS`.
import { createServer, get } from "node:http";

const BLOCK_BYTES = 2 ** 20;

const [role, ...args] = process.argv.slice(2);

/** Text in which a few words are common and most are rare. It ends with a space. */
function makeBlock() {
  const words = [];
  let length = 0;
  for (let n = 1; length < BLOCK_BYTES - 16; n++) {
    const rank = Math.floor(10_000 ** ((n * 0.618_033_988_7) % 1));
    words.push(`word${rank.toString(36)}`);
    length += words.at(-1).length + 1;
  }
  return { text: words.join(" ").padEnd(BLOCK_BYTES), words: words.length };
}

async function count(url, blocks) {
  const startedAt = Date.now();
  const response = await new Promise((resolve, reject) => {
    get(`${url}/${blocks}`, resolve).on("error", reject);
  });
  const counts = new Map();
  let [bytes, rest] = [0, ""];
  for await (const chunk of response.setEncoding("latin1")) {
    bytes += chunk.length;
    const words = (rest + chunk).split(" ");
    rest = words.pop();
    for (const word of words) if (word !== "") counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  const total = [...counts.values()].reduce((sum, one) => sum + one, 0);
  if (total !== Number(response.headers.words)) throw new Error(`miscounted: ${total} words`);
  console.log(JSON.stringify({ bytes, startedAt, endedAt: Date.now() }));
}

if (role === "count") {
  await count(args[0], Number(args[1]));
} else {
  const { text, words } = makeBlock();
  const block = Buffer.from(text);
  createServer((request, response) => {
    const blocks = Number(request.url.slice(1));
    response.writeHead(200, { words: blocks * words, "content-length": blocks * BLOCK_BYTES });
    for (let sent = 0; sent < blocks; sent++) response.write(block);
    response.end();
  }).listen(Number(args[1]), args[0]);
}
