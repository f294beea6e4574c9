/** All that a user can see of a cluster. Plain HTTP, so that it asks every release the same. */
import type { TestCluster } from "../support/cluster.ts";

export type Http = ReturnType<typeof httpOf>;

/** Gives JSON parsed, and anything else as text. Throws unless the answer is a success. */
export function httpOf(cluster: TestCluster, token = cluster.token) {
  return async (method: string, path: string, body?: unknown, headers = {}) => {
    const response = await fetch(`${cluster.url}/v1${path}`, {
      method,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
      body: body === undefined ? undefined : JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
  };
}

export async function list(http: Http, path: string) {
  const items = [];
  for (let from = ""; ; ) {
    const { cursor, ...page } = await http("GET", `${path}?limit=1000${from}`);
    items.push(...Object.values(page).find(Array.isArray));
    if (!cursor) return items;
    from = `&cursor=${encodeURIComponent(cursor)}`;
  }
}

/** What the masters and frameworks have stored. It needs no agent. */
export async function storedState(http: Http) {
  const jobs = {};
  for (const { id } of await list(http, "/jobs")) {
    const tasks = await list(http, `/jobs/${id}/tasks`);
    jobs[id] = { job: await http("GET", `/jobs/${id}`), tasks };
  }
  return {
    jobs,
    list: await list(http, "/jobs"),
    agents: await list(http, "/agents"),
    audit: await list(http, "/audit"),
    roles: await http("GET", "/roles"),
    frameworks: await http("GET", "/frameworks"),
    images: await http("GET", "/images"),
    tokens: await http("GET", "/tokens"),
    usageByUser: await http("GET", "/usage?by=user"),
    usageByRole: await http("GET", "/usage?by=role"),
    trace: await http("GET", "/trace"),
  };
}

/** The output of these jobs, which the agents have stored. */
export async function outputOf(http: Http, jobs: readonly string[]) {
  const output = {};
  for (const id of jobs) {
    const read = (stream) => http("GET", `/jobs/${id}/logs?stream=${stream}`);
    output[id] = { stdout: await read("stdout"), stderr: await read("stderr") };
  }
  return output;
}
