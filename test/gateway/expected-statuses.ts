/** For each route, the status that each kind of caller gets, and how to make a request for it. */
import { digestOf } from "../../src/images/manifest.ts";
import { agentKeys } from "../../src/services/trust/agent-keys.ts";
import { tarOf } from "../images/support.ts";
import { tempDir, until } from "../support/wait.ts";
import {
  APP,
  archive,
  cluster,
  codeOf,
  create,
  http,
  ok,
  statusOf,
  submit,
  tokens,
  WAITS,
} from "./callers.ts";

/** For no token, a revoked one, an agent's, another user's, the owner's and an admin's. */
export const WHO = ["nobody", "revoked", "agent", "bob", "ann", "admin"];
const PUBLIC = [200, 200, 200, 200, 200, 200];
const user = (status = 200) => [401, 401, 403, status, status, status];
const owner = (status = 200) => [401, 401, 403, 403, status, status];
const admin = (status = 200) => [401, 401, 403, 403, 403, status];

/** Each makes what a request needs, in ann's name. */
const job = (file, body) => async () => ({ target: await submit(tokens.ann, file), body });
const ended = (body) => async () => {
  const target = await submit(tokens.ann);
  await ok(tokens.ann, "POST", `/v1/jobs/${target}/cancel`);
  return { target, body };
};
const image = async () => {
  await statusOf(cluster.token, "DELETE", "/v1/images/anns");
  await ok(tokens.ann, "PUT", "/v1/images/anns", archive);
  return { target: "anns" };
};
const YEARLY = "?cron=@yearly";
let schedules = 0;
const noSchedule = async () => ({ target: `walked-${++schedules}` });
const schedule = async () => {
  const { target } = await noSchedule();
  await ok(tokens.ann, "PUT", `/v1/schedules/${target}${YEARLY}`, WAITS);
  return { target, body: { user: "ann" } };
};
/** The machine has no user ann, so these reach an executor that has no such task. */
let somePlace: Promise<string>;
const step = (body?: object) => async () => {
  somePlace ??= submit(cluster.token, { command: ["sleep", "1000"], cpus: 0.01 }).then(
    async (id) => {
      const find = async () =>
        (await ok(tokens.admin, "GET", `/v1/jobs/${id}/steps/places`)).places[0];
      const { place } = await until(find, "a running task");
      await ok(cluster.token, "POST", `/v1/jobs/${id}/cancel`);
      return place;
    },
  );
  const { target } = await ended()();
  const place = (await somePlace).replace(/:\d+\./, `:${target}.`);
  return { target, query: `?${new URLSearchParams({ step: "walked", place })}`, body };
};
export const given = (request) => async () => request;

export const EXPECTED = {
  health: [PUBLIC],
  dashboard: [PUBLIC],
  dashboardAsset: [
    PUBLIC,
    async () => ({
      target: /assets\/([^"]+)/.exec(await (await http(null, "GET", "/")).text())[1],
    }),
  ],
  dashboardAgent: [user(), given({ target: "agent-1" })],
  dashboardTaskUse: [user(), async () => ({ query: `?job=${(await job(WAITS)()).target}` })],
  dashboardUsage: [user(), given({ query: "?year=2025" })],
  openSession: [PUBLIC, async () => ({ body: await codeOf(tokens.ann) })],
  ...Object.fromEntries(
    [
      ...["listJobs", "listRoles", "listAgents", "listFrameworks", "listImages", "exportTrace"],
      ...[
        "status",
        "events",
        "openApi",
        "metrics",
        "usage",
        "top",
        "listQueue",
        "createSignInCode",
      ],
      ...["Overview", "Use", "Agents", "Jobs", "JobCounts", "Timeline", "Troubles", "Gpus"].map(
        (id) => `dashboard${id}`,
      ),
    ].map((id) => [id, [user()]]),
  ),
  join: [[401, 401, 200, 403, 403, 403], async () => ({ body: agentKeys(tempDir()).request })],
  closeSession: [user(409)],
  submitJob: [user(), given({ body: WAITS })],
  runJob: [user(), given({ query: "?wait=1ms", body: WAITS })],
  planJob: [user(), given({ body: WAITS })],
  spawnFramework: [user(), given({ query: "?name=walked", body: WAITS })],
  showJob: [user(), job(APP)],
  whyJob: [user(), job(WAITS)],
  listTasks: [user(), job(WAITS)],
  updateJob: [owner(), job(WAITS, { priority: 1 })],
  rollJob: [owner(), job(APP, APP)],
  planRoll: [owner(), job(APP, APP)],
  rollBackJob: [owner(409), job(APP)],
  restartJob: [owner(), job(APP, {})],
  listVolumes: [user()],
  removeVolume: [user(404), given({ target: "data" })],
  traefikRoutes: [user()],
  listSecrets: [user()],
  setSecret: [owner(), given({ target: "pw", query: "?role=lab", body: { value: "hush" } })],
  removeSecret: [owner(404), given({ target: "none", query: "?user=ann" })],
  scaleJob: [owner(), job(APP, { component: "main", count: 2 })],
  listFrameworkTasks: [owner(404), given({ target: "ann/none" })],
  readFrameworkLog: [owner(404), given({ target: "ann/none", query: "?task=t" })],
  cancelJob: [owner(), job(WAITS)],
  cancelTasks: [owner(), job(WAITS, { tasks: [0] })],
  cancelJobs: [owner(), given({ body: { user: "ann", name: "none" } })],
  signalJob: [owner(409), job(WAITS, { signal: "USR1" })],
  requeueJob: [owner(409), job(WAITS, {})],
  holdJob: [owner(), job(WAITS)],
  releaseJob: [owner(), job(WAITS)],
  releaseAllJobs: [user()],
  addSchedule: [user(), async () => ({ ...(await noSchedule()), query: YEARLY, body: WAITS })],
  listSchedules: [user()],
  removeSchedule: [owner(), schedule],
  releaseSchedules: [owner(), given({ body: { user: "ann" } })],
  retryJob: [owner(409), ended()],
  readLogs: [owner(), ended()],
  readFramedLogs: [owner(), ended()],
  writeInput: [owner(409), ended()],
  listStepPlaces: [owner(), ended()],
  claimStep: [owner(404), step({ wants: [], among: [] })],
  startStep: [owner(404), step({ command: ["true"], ranks: [{ rank: 0 }] })],
  signalStep: [owner(404), step({ signal: "SIGUSR1", serial: 1 })],
  ...Object.fromEntries(
    ["showStep", "readStep", "writeStep", "stopStep", "closeStep"].map((id) => [
      id,
      [owner(404), step()],
    ]),
  ),
  addImage: [owner(), async () => ({ ...(await image()), body: archive })],
  removeImage: [owner(), image],
  findSent: [user(404), given({ target: `sha256:${"0".repeat(64)}` })],
  sendFiles: [
    user(),
    async () => {
      const body = await tarOf(["hello", "hello"]);
      return { target: digestOf(body), body };
    },
  ],
  listCollected: [owner(), ended()],
  fetchCollected: [
    owner(404),
    async () => ({ ...(await ended()()), query: "?component=main&task=0" }),
  ],
  removeCollected: [owner(), ended({})],
  stopFramework: [
    owner(),
    async () => {
      await ok(tokens.ann, "POST", "/v1/frameworks?name=anns", WAITS);
      return { target: "ann/anns" };
    },
  ],
  setRole: [admin(), given({ target: "walked", body: { weight: 2 } })],
  removeRole: [
    admin(),
    async () => {
      await ok(tokens.admin, "PATCH", "/v1/roles/brief", { weight: 2 });
      return { target: "brief" };
    },
  ],
  showRoleDefaults: [user()],
  setRoleDefaults: [admin(), given({ body: { limit: null } })],
  removeUser: [admin(), async () => ({ target: (await create({ user: "gus" })).user })],
  drainAgent: [admin(), given({ target: "agent-1" })],
  resumeAgent: [admin(), given({ target: "agent-1" })],
  removeAgent: [admin(404), given({ target: "agent-9" })],
  createToken: [admin(), given({ body: { user: "dee" } })],
  listTokens: [admin()],
  revokeToken: [admin(), async () => ({ target: (await create({ user: "ann" })).id })],
  releaseTokens: [admin(), given({ body: { all: true } })],
  listAudit: [admin()],
  showRotation: [admin(), given({ target: "bus" })],
  showOwnRotation: [admin(), given({ target: "bus" })],
  rotateKey: [admin(409), given({ target: "ca", body: {} })],
  // An admin's token is not enough.
  followRotation: [
    admin(403),
    given({ target: "bus", body: { order: "", proof: "0".repeat(64) } }),
  ],
};
