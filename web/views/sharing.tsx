import type { VNode } from "preact";
import type { HoldInForce, OutstandingOffer, RoleStanding } from "../../src/protocol/overview.ts";
import { linkTo, useAddress } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import { amounts, duration, number, partOf, percent } from "../lib/format.ts";
import { AgentLink, Empty, PageHead, Panel, RoleLink, State } from "../parts/basics.tsx";
import { Filter } from "../parts/filter.tsx";
import { leading, NoRolesYet, ShareBar, ShareKey, scaleOf } from "../parts/shares.tsx";
import { type Column, Table } from "../parts/table.tsx";

const MAX_ROLES = 100;

export function SharingView(): VNode {
  const { roles, holds, offers, offerCount } = useCluster();
  const part = (useAddress().params.q ?? "").toLowerCase();
  const matching = roles.filter(({ name }) => name.toLowerCase().includes(part));
  const shown = leading(matching, MAX_ROLES);
  const scale = scaleOf(shown);
  return (
    <>
      <PageHead title="Sharing">
        <Filter param="q" label="Role" />
      </PageHead>
      <Panel
        title="Roles"
        note={partOf(shown.length, roles.length)}
        tools={shown.length > 0 && <ShareKey scale={scale} />}
      >
        {shown.length > 0 && (
          <Table rows={shown} columns={roleColumns(scale)} keyOf={({ name }) => name} />
        )}
        {roles.length === 0 && <NoRolesYet />}
        {roles.length > 0 && shown.length === 0 && <Empty title="No role matches." />}
      </Panel>
      <div class="columns even">
        <Panel title="Holds" note="in order of rank">
          {holds.length > 0 ? (
            <Table rows={holds} columns={HOLD_COLUMNS} keyOf={(_, rank) => rank} />
          ) : (
            <Empty title="Nothing is held.">
              When the first job in line does not fit, resources are held for it as they come free.
            </Empty>
          )}
        </Panel>
        <Panel title="Outstanding offers" note={partOf(offers.length, offerCount)}>
          {offers.length > 0 ? (
            <Table rows={offers} columns={OFFER_COLUMNS} keyOf={({ id }) => id} />
          ) : (
            <Empty title="No offer is outstanding.">
              An offer shows here for as long as its framework takes to answer.
            </Empty>
          )}
        </Panel>
      </div>
    </>
  );
}

function roleColumns(scale: number): Column<RoleStanding>[] {
  return [
    { title: "Role", look: "lead", cell: ({ name }) => <RoleLink role={name} /> },
    {
      title: "Standing",
      look: "grow bare",
      cell: (role) => <ShareBar role={role} scale={scale} />,
    },
    { title: "Share", look: "number", cell: ({ dominantShare }) => percent(dominantShare) },
    { title: "Entitled", look: "number", cell: ({ entitlement }) => percent(entitlement) },
    {
      title: "Last week",
      look: "number",
      cell: ({ recentShare }) => (recentShare === undefined ? "–" : percent(recentShare)),
    },
    { title: "Weight", look: "number", cell: ({ weight }) => number(weight) },
    { title: "Waiting", look: "number", cell: ({ waiting }) => number(waiting) },
    { title: "Uses", cell: ({ used }) => amounts(used) },
    { title: "Guarantee", cell: ({ guarantee }) => amounts(guarantee) },
    { title: "Limit", cell: ({ limit }) => amounts(limit) },
  ];
}

const CLAIMANT_COLUMNS: Column<HoldInForce | OutstandingOffer>[] = [
  {
    title: "For",
    look: "lead",
    cell: ({ job, framework }) =>
      job === null ? framework : <a href={linkTo(`jobs/${job}`)}>job {job}</a>,
  },
  { title: "Role", cell: ({ role }) => <RoleLink role={role} /> },
];

const HOLD_COLUMNS: Column<HoldInForce>[] = [
  ...CLAIMANT_COLUMNS,
  { title: "Needs", cell: ({ tasks, resources }) => `${number(tasks)} × ${amounts(resources)}` },
  { title: "State", cell: ({ state }) => <State state={state} /> },
  { title: "Waited", look: "number", cell: ({ waitedMs }) => duration(waitedMs) },
];

const OFFER_COLUMNS: Column<OutstandingOffer>[] = [
  ...CLAIMANT_COLUMNS,
  { title: "Agent", cell: ({ agent }) => <AgentLink agent={agent} /> },
  { title: "Lends", cell: ({ resources }) => amounts(resources) },
  { title: "Expires in", look: "number", cell: ({ expiresInMs }) => duration(expiresInMs) },
];
