// A shop in three tiers, and its customers: `node shop.mjs db|app|web`, or `load URL RATE SECONDS`.
import { Agent, createServer, get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const QUERIES_PER_PAGE = 3;
const WARM_UP_SECONDS = 4;

const [role, ...args] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true });

function fetchText(url) {
  return new Promise((resolve, reject) => {
    get(url, { agent }, async (response) => {
      let text = "";
      for await (const chunk of response) text += chunk;
      if (response.statusCode === 200) resolve(text);
      else reject(new Error(`${url}: ${text}`));
    }).on("error", reject);
  });
}

const tiers = {
  db: (id) => JSON.stringify({ id, name: `item ${id}`, price: id % 97, related: id + 1 }),
  async app(id) {
    const items = [];
    while (items.length < QUERIES_PER_PAGE) {
      const next = items.at(-1)?.related ?? id;
      items.push(JSON.parse(await fetchText(`http://${process.env.ALLOT_ADDR_DB_HTTP}/${next}`)));
    }
    return JSON.stringify(items);
  },
  async web(id) {
    const items = JSON.parse(await fetchText(`http://${process.env.ALLOT_ADDR_APP_HTTP}/${id}`));
    return `<ul>${items.map(({ name, price }) => `<li>${name}: ${price}</li>`).join("")}</ul>`;
  },
};

/** Requests leave on a fixed schedule, whatever the answers take. Prints each one's time in ms. */
async function load(url, rate, seconds) {
  const startMs = performance.now();
  const requests = [];
  for (let id = 0; id < rate * (WARM_UP_SECONDS + seconds); id++) {
    await sleep(Math.max(0, startMs + (1000 * id) / rate - performance.now()));
    const sentMs = performance.now();
    const check = (page) => {
      if (!page.includes(`item ${id + QUERIES_PER_PAGE - 1}:`)) throw new Error(`wrong: ${page}`);
      return performance.now() - sentMs;
    };
    requests.push(fetchText(`${url}/${id}`).then(check));
  }
  console.log(JSON.stringify((await Promise.all(requests)).slice(rate * WARM_UP_SECONDS)));
  agent.destroy();
}

if (role === "load") {
  await load(args[0], Number(args[1]), Number(args[2]));
} else {
  createServer({ keepAliveTimeout: 60_000 }, async (request, response) => {
    try {
      response.end(await tiers[role](Number(request.url.slice(1))));
    } catch (error) {
      response.writeHead(502).end(error.message);
    }
  }).listen(process.env.ALLOT_PORT_HTTP);
}
