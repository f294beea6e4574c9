import { MAX_PAGE } from "../../protocol/requests.ts";
import { measure } from "../cluster/live-use.ts";
import type { RouteContext } from "../http/route.ts";
import type { TaskUse } from "./wire.ts";

interface Choice {
  readonly job: string;
  readonly component?: string | undefined;
  readonly task?: number | undefined;
}

/** One reading. The page works out rates from one to the next. */
export async function measureTask(
  context: RouteContext<unknown, unknown>,
  { job, component, task: index }: Choice,
): Promise<TaskUse> {
  const { tasks } = await context.cluster.batch({
    ...{ type: "listRunning", user: context.caller.user, job },
    indices: index === undefined ? undefined : [index],
    limit: component === undefined ? 1 : MAX_PAGE,
  });
  const found = tasks.find((one) => (component ?? one.component) === one.component);
  if (found === undefined) return {};
  const { place: _, ...task } = found;
  const [use] = (await measure(context, [found])).values();
  return { task, use };
}
