// POST /orders?item=NAME adds an order, and GET /orders lists them. It calls psql, so that it needs
// no package. psql finds the password in PGPASSWORD.
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { promisify } from "node:util";

async function query(sql, item = "") {
  // The file is read each time, as the database may have a new address.
  const [address] = JSON.parse(await readFile(process.env.ALLOT_ADDR_FILE, "utf8")).db.sql;
  if (address === undefined) throw new Error("the database is not ready");
  const options = ["-qAtX", "-v", "ON_ERROR_STOP=1", "-v", `item=${item}`];
  const psql = promisify(execFile)("psql", [...options, `postgres://shop@${address}/postgres`]);
  psql.child.stdin.on("error", () => {}).end(sql);
  return (await psql).stdout;
}

async function answer({ method, url }) {
  const { pathname, searchParams } = new URL(url, "http://shop");
  if (pathname === "/healthz") return [200, "ok\n"];
  if (pathname !== "/orders") return [404, "there is only /orders\n"];
  if (method !== "POST") return [200, await query("select item from orders order by id")];
  const item = searchParams.get("item");
  if (!item) return [400, "name an item\n"];
  return [201, await query("insert into orders (item) values (:'item') returning id", item)];
}

if (process.argv[2] === "migrate") {
  await query("create table if not exists orders (id serial primary key, item text not null)");
} else {
  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request).catch((error) => {
      console.error(error.message);
      return [503, "try again\n"];
    });
    response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(body);
  });
  server.listen(process.env.ALLOT_PORT_HTTP);
  // It finishes the requests that it has, and then exits.
  process.on("SIGTERM", () => server.close());
}
