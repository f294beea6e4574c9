/** A survey as Prometheus's samples. Agents are counted, so that the series stay few. */
import { WARNING_CODES } from "../../api/health.ts";
import { by, gauge, type Metric } from "../cluster/metric.ts";
import type { Survey } from "./survey.ts";
import { healthOf } from "./warnings.ts";

export function healthMetrics(survey: Survey): Metric[] {
  const { masters, schedulers, replicas, versions, warnings } = healthOf(survey);
  const { census, machines } = survey;
  const countOf = (code: string): number => warnings.filter((one) => one.code === code).length;
  const members = Object.entries({
    master: masters,
    scheduler: schedulers,
    nats: replicas,
  }).flatMap(([service, list]) => list.map((member) => ({ service, ...member })));
  const up = members.map(({ service, name, host, state }) => ({
    labels: { service, name, host: host ?? "" },
    value: Number(state !== "missing" && state !== "behind"),
  }));
  const info = members.flatMap(({ service, name, host, version }) =>
    version === null ? [] : { labels: { service, name, host: host ?? "", version }, value: 1 },
  );
  const disks = (key: "freeBytes" | "totalBytes") =>
    machines.flatMap(({ name, disk }) =>
      disk ? { labels: { master: name }, value: disk[key] } : [],
    );
  const ends = machines.flatMap(({ name, certificates = [] }) =>
    certificates.map(({ of, endsAt }) => ({ labels: { master: name, of }, value: endsAt / 1000 })),
  );
  const troubles = census && {
    silent: census.silent.count,
    unhealthy: census.unhealthy.count,
    disk: census.filling.count,
  };
  return [
    gauge(
      "warnings",
      "The warnings that `allot status` gives, by code.",
      WARNING_CODES.map((code) => ({ labels: { code }, value: countOf(code) })),
    ),
    gauge("member_up", "Whether a master, a scheduler or a NATS server is in service.", up),
    gauge("member_info", "Its version.", info),
    gauge(
      "versions",
      "Services, by the version that they run.",
      versions.map(({ count, ...labels }) => ({ labels, value: count })),
    ),
    gauge(
      "agents_troubled",
      "Agents that need an admin, by trouble.",
      by("trouble", troubles ?? {}),
    ),
    gauge("master_disk_free_bytes", "Room on the disk of its state folder.", disks("freeBytes")),
    gauge("master_disk_size_bytes", "The size of that disk.", disks("totalBytes")),
    gauge("certificate_end_timestamp_seconds", "When a master's certificate ends.", ends),
  ];
}
