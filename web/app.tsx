import type { VNode } from "preact";
import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import type { Health } from "../src/api/health.ts";
import type { Glance } from "../src/gateway/dashboard/wire.ts";
import { linkTo, useAddress } from "./lib/address.ts";
import { token } from "./lib/api.ts";
import { ClusterContext } from "./lib/cluster.ts";
import { clock, counted, sentence } from "./lib/format.ts";
import { type Live, rest, useLive, useWhileVisible } from "./lib/live.ts";
import { isSigningIn, signOut } from "./lib/session.ts";
import { useStore } from "./lib/store.ts";
import { assignRoleTones } from "./lib/theme.ts";
import { Question } from "./parts/action.tsx";
import { Empty, PageHead } from "./parts/basics.tsx";
import { HealthContext, Warnings } from "./parts/warnings.tsx";
import { AgentsView } from "./views/agents.tsx";
import { GpusView } from "./views/gpus.tsx";
import { HealthView } from "./views/health.tsx";
import { JobView } from "./views/job.tsx";
import { JobsView } from "./views/jobs.tsx";
import { OverviewView } from "./views/overview.tsx";
import { SchedulesView } from "./views/schedules.tsx";
import { SharingView } from "./views/sharing.tsx";
import { SignIn } from "./views/sign-in.tsx";
import { TimelineView } from "./views/timeline.tsx";
import { UsageView } from "./views/usage.tsx";

/** A cluster that hangs refuses nothing, so its silence has to be noticed. */
const MAX_SILENCE_MS = 8000;
const HEALTH_EVERY_MS = 5000;

const PAGES = [
  ["", "Overview", OverviewView],
  ["jobs", "Jobs", JobsView],
  ["schedules", "Schedules", SchedulesView],
  ["agents", "Agents", AgentsView],
  ["gpus", "GPUs", GpusView],
  ["sharing", "Sharing", SharingView],
  ["timeline", "Timeline", TimelineView],
  ["usage", "Usage", UsageView],
  ["health", "Health", HealthView],
] as const;

export function App(): VNode {
  const session = useStore(token);
  const isBusy = useStore(isSigningIn);
  return session === null ? <SignIn isBusy={isBusy} /> : <Dashboard key={session} />;
}

function Dashboard(): VNode {
  const { path } = useAddress();
  const live = useLive<Glance>("dashboard/overview");
  const health = useLive<Health>("status", HEALTH_EVERY_MS);
  const cluster = live.data;
  const loss = useLoss(live);
  const main = useRef<HTMLElement>(null);
  useKeyboard(path, () => main.current?.focus({ preventScroll: true }));
  if (cluster) assignRoleTones(cluster.roles);
  return (
    <>
      <button type="button" class="button skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <div class="top">
        <TopBar
          section={path.split("/")[0]}
          cluster={cluster}
          isLost={loss !== undefined}
          warnings={health.data?.warnings?.length ?? 0}
        />
        {loss !== undefined && (
          <p class="banner" role="alert">
            <strong>Lost the cluster.</strong> {sentence(loss)} Trying again.
            {cluster && ` This is how it was at ${clock(cluster.now)}.`}
          </p>
        )}
        {loss === undefined && cluster?.isSchedulerSilent && (
          <p class="banner" role="alert">
            <strong>The scheduler does not answer.</strong> Until one does, jobs cannot be shown,
            submitted or started. Tasks that run go on.
          </p>
        )}
      </div>
      <main ref={main} tabIndex={-1} class={loss === undefined ? undefined : "lost"}>
        <HealthContext.Provider value={health}>
          <ClusterContext.Provider value={cluster ?? null}>
            {cluster ? <Page key={path} path={path} /> : <Warnings />}
          </ClusterContext.Provider>
        </HealthContext.Provider>
      </main>
      <Question />
    </>
  );
}

/** Why the cluster counts as lost, if it does. */
function useLoss({ data, error }: Live<Glance>): string | undefined {
  const [silentSince, setSilentSince] = useState<{ data: Glance | undefined }>();
  useWhileVisible(
    async (signal) => {
      await rest(MAX_SILENCE_MS, signal);
      if (!signal.aborted) setSilentSince({ data });
    },
    [data],
  );
  const isSilent = silentSince !== undefined && silentSince.data === data;
  return error?.message ?? (isSilent ? "it has stopped answering" : undefined);
}

/** A new page starts at its top, with the focus, as a loaded one would. `/` goes to its filter. */
function useKeyboard(path: string, focusPage: () => void): void {
  const shown = useRef(path);
  useEffect(() => {
    if (shown.current === path) return;
    shown.current = path;
    scrollTo(0, 0);
    focusPage();
  });
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      const filter = document.querySelector<HTMLInputElement>("input[type=search]");
      if (filter) event.preventDefault();
      filter?.select();
    };
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
}

interface TopBarProps {
  section: string | undefined;
  cluster: Glance | undefined;
  isLost: boolean;
  warnings: number;
}

function TopBar({ section, cluster, isLost, warnings }: TopBarProps): VNode {
  const pages = PAGES.filter(
    ([path]) => path !== "gpus" || path === section || cluster?.total.gpus,
  );
  const reached = cluster?.isSchedulerSilent ? "no scheduler" : "live";
  const link = isLost ? "offline" : cluster ? reached : "connecting";
  return (
    <header class="top-bar">
      <span class="brand">
        <img src="assets/icon.svg" alt="" />
        allot
      </span>
      <nav class="tabs" aria-label="Views">
        {pages.map(([path, title]) => (
          <a key={path} href={linkTo(path)} aria-current={path === section && "page"}>
            {title}{" "}
            {path === "health" && warnings > 0 && (
              <span class="count alarm" role="img" aria-label={counted(warnings, "warning")}>
                {warnings}
              </span>
            )}
          </a>
        ))}
      </nav>
      <span class="state" data-state={link} role="status">
        {link}
      </span>
      <span class="who">
        {cluster?.user}
        {cluster?.isReadOnly && <span class="note"> (read-only)</span>}
      </span>
      <button type="button" class="plain" onClick={signOut}>
        Sign out
      </button>
    </header>
  );
}

function Page({ path }: { path: string }): VNode {
  const [failure] = useErrorBoundary((error) => reportError(error));
  if (failure) {
    return <Empty title="This view has failed.">Reload the page. The console has the cause.</Empty>;
  }
  const id = /^jobs\/(\d+)$/.exec(path)?.[1];
  if (id !== undefined) return <JobView id={id} />;
  const View = PAGES.find(([known]) => known === path)?.[2];
  if (View) return <View />;
  return (
    <>
      <PageHead title="Not found" />
      <Empty title="There is no such page.">
        Go to the <a href={linkTo("")}>overview</a>.
      </Empty>
    </>
  );
}
