# For Prometheus, which scrapes every master in a job named "allot".
# Give it a token from: allot token create --user prometheus --read-only
groups:
  - name: allot
    rules:
      - alert: AllotMasterDown
        expr: up{job="allot"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The master at {{ $labels.instance }} does not answer."

      - alert: AllotNoLeader
        expr: max by (job) (allot_up{service="leader"}) == 0 or max by (job) (up{job="allot"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No master leads, so nothing starts. Check NATS and the masters."

      - alert: AllotBatchFrameworkDown
        expr: max by (job) (allot_up{service="batch"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The batch framework does not answer, so no job can be submitted."

      - alert: AllotLeaderChangesOften
        expr: max by (job) (increase(allot_elections_total[15m])) > 4
        labels: { severity: warning }
        annotations:
          summary: "The lead keeps changing. Check the masters' load, and the disks of NATS."

      - alert: AllotMasterMissing
        expr: min by (job, name) (allot_member_up{service="master"}) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} does not answer the other masters. See `allot status`."

      - alert: AllotSchedulerMissing
        expr: min by (job, name, host) (allot_member_up{service="scheduler"}) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A scheduler does not answer. See `allot status`."

      - alert: AllotReplicaMissing
        expr: min by (job, name) (allot_member_up{service="nats"}) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} does not answer, or has fallen behind. See `allot status`."

      - alert: AllotDiskFilling
        expr: max by (job) (allot_warnings{code="disk-filling"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The disk of a master or an agent is filling up. See `allot status`."

      - alert: AllotCertificateEnding
        expr: max by (job) (allot_warnings{code="certificate-ending"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A certificate ends within 60 days. See `allot status`."

      - alert: AllotMixedVersions
        expr: max by (job) (allot_warnings{code="mixed-versions"}) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "An upgrade has not reached every service. See `allot status`."

      - alert: AllotAgentsUnhealthy
        expr: max by (job) (allot_agents_troubled{trouble="unhealthy"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Agents that are unhealthy: {{ $value }}. See `allot agent list`."

      - alert: AllotAgentsSilent
        expr: max by (job) (allot_agents_troubled{trouble="silent"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Agents that are silent: {{ $value }}. See `allot agent list`."

      - alert: AllotTasksLost
        expr: max by (job) (increase(allot_attempts_ended_total{outcome="lost"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Tasks were lost with their agent or executor."

      - alert: AllotJobWaitsLong
        expr: max by (job) (allot_oldest_pending_job_age_seconds) > 86400
        labels: { severity: info }
        annotations:
          summary: "A job has waited for more than a day. See `allot why`."

      - alert: AllotRoleUnderItsShare
        expr: >-
          max by (job, role) (allot_role_share_ratio < allot_role_entitlement_ratio / 2
          and allot_role_waiting_tasks > 0)
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.role }} has had under half its due for an hour. Consider --reclaim-after."

      - alert: AllotServiceDown
        expr: >-
          max by (job, job_id, job_name, component) (allot_service_instances_ready == 0
          and allot_service_instances_wanted > 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.component }} has no ready instance. See `allot why {{ $labels.job_id }}`."

      - alert: AllotServiceLacksInstances
        expr: >-
          max by (job, job_id, job_name, component)
          (allot_service_instances_ready < allot_service_instances_wanted and allot_service_instances_ready > 0)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} has too few ready instances. See `allot why {{ $labels.job_id }}`."

      - alert: AllotServiceRestartsOften
        expr: >-
          max by (job, job_id, job_name, component)
          (increase(allot_service_restarts_total{cause="failure"}[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} keeps failing. See `allot logs {{ $labels.job_id }}`."

      - alert: AllotUpdateStuck
        expr: max by (job, job_id, job_name) (allot_update_stuck) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An update has stopped half way. See `allot job show {{ $labels.job_id }}`."
