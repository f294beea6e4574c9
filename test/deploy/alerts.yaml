rule_files: [../../deploy/alerts.yaml]
tests:
  - name: healthy, with one election and a short silence
    interval: 1m
    input_series:
      - { series: 'up{job="allot", instance="m1"}', values: 1x70 }
      - { series: 'allot_up{job="allot", instance="m1", service="leader"}', values: 1x70 }
      - { series: 'allot_up{job="allot", instance="m1", service="batch"}', values: 1x70 }
      - { series: 'allot_elections_total{job="allot", instance="m1"}', values: 1x64 2x5 }
      - {
          series: 'allot_agents_troubled{job="allot", instance="m1", trouble="silent"}',
          values: 0x67 1x2,
        }
      - series: 'allot_member_up{job="allot", instance="m1", service="master", name="master-2"}'
        values: 1x67 0x2
      - series: 'allot_warnings{job="allot", instance="m1", code="mixed-versions"}'
        values: 0x40 1x29
      - {
          series: 'allot_attempts_ended_total{job="allot", instance="m1", outcome="lost"}',
          values: 3x70,
        }
      - {
          series: 'allot_attempts_ended_total{job="allot", instance="m1", outcome="failed"}',
          values: 0+9x70,
        }
      - {
          series: 'allot_oldest_pending_job_age_seconds{job="allot", instance="m1"}',
          values: 0+60x70,
        }
      - {
          series: 'allot_role_share_ratio{job="allot", instance="m1", role="astro"}',
          values: 0.4x70,
        }
      - {
          series: 'allot_role_entitlement_ratio{job="allot", instance="m1", role="astro"}',
          values: 0.5x70,
        }
      - {
          series: 'allot_role_waiting_tasks{job="allot", instance="m1", role="astro"}',
          values: 5x70,
        }
      - series: 'allot_service_instances_wanted{job="allot", instance="m1", job_id="7", job_name="shop", component="web"}'
        values: 3x70
      - series: 'allot_service_instances_ready{job="allot", instance="m1", job_id="7", job_name="shop", component="web"}'
        values: 3x64 2x5
      - series: 'allot_service_instances_wanted{job="allot", instance="m1", job_id="7", job_name="shop", component="idle"}'
        values: 0x70
      - series: 'allot_service_instances_ready{job="allot", instance="m1", job_id="7", job_name="shop", component="idle"}'
        values: 0x70
      - series: 'allot_service_restarts_total{job="allot", instance="m1", job_id="7", job_name="shop", component="web", cause="planned"}'
        values: 0+1x70
      - series: 'allot_service_restarts_total{job="allot", instance="m1", job_id="7", job_name="shop", component="web", cause="failure"}'
        values: 0x64 1x5
      - series: 'allot_update_stuck{job="allot", instance="m1", job_id="7", job_name="shop"}'
        values: 0x70
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 70m, exp_samples: [] }

  - name: all is wrong, and two masters say so
    interval: 1m
    input_series:
      - { series: 'up{job="allot", instance="m1"}', values: 1x70 }
      - { series: 'up{job="allot", instance="m3"}', values: 0x70 }
      - { series: 'allot_up{job="allot", instance="m1", service="leader"}', values: 0x70 }
      - { series: 'allot_up{job="allot", instance="m1", service="batch"}', values: 0x70 }
      - { series: 'allot_elections_total{job="allot", instance="m1"}', values: 0+1x70 }
      - series: 'allot_agents_troubled{job="allot", instance="m1", trouble="silent"}'
        values: 3x70
      - series: 'allot_agents_troubled{job="allot", instance="m2", trouble="silent"}'
        values: 3x70
      - series: 'allot_agents_troubled{job="allot", instance="m1", trouble="unhealthy"}'
        values: 2x70
      - series: 'allot_member_up{job="allot", instance="m1", service="master", name="master-3"}'
        values: 0x70
      - series: 'allot_member_up{job="allot", instance="m2", service="master", name="master-3"}'
        values: 0x70
      - series: 'allot_member_up{job="allot", instance="m1", service="scheduler", name="batch", host="m3"}'
        values: 0x70
      - series: 'allot_member_up{job="allot", instance="m1", service="nats", name="nats-3"}'
        values: 0x70
      - series: 'allot_warnings{job="allot", instance="m1", code="disk-filling"}'
        values: 1x70
      - series: 'allot_warnings{job="allot", instance="m1", code="certificate-ending"}'
        values: 1x70
      - series: 'allot_warnings{job="allot", instance="m1", code="mixed-versions"}'
        values: 1x70
      - {
          series: 'allot_attempts_ended_total{job="allot", instance="m1", outcome="lost"}',
          values: 0x64 1x5,
        }
      - {
          series: 'allot_oldest_pending_job_age_seconds{job="allot", instance="m1"}',
          values: 86000+60x70,
        }
      - {
          series: 'allot_role_share_ratio{job="allot", instance="m1", role="astro"}',
          values: 0.1x70,
        }
      - {
          series: 'allot_role_entitlement_ratio{job="allot", instance="m1", role="astro"}',
          values: 0.5x70,
        }
      - {
          series: 'allot_role_waiting_tasks{job="allot", instance="m1", role="astro"}',
          values: 5x70,
        }
    alert_rule_test:
      - eval_time: 70m
        alertname: AllotMasterDown
        exp_alerts:
          - exp_labels: { job: allot, severity: warning, instance: m3 }
            exp_annotations: { summary: "The master at m3 does not answer." }
      - eval_time: 70m
        alertname: AllotNoLeader
        exp_alerts:
          - exp_labels: { job: allot, severity: critical }
            exp_annotations:
              { summary: "No master leads, so nothing starts. Check NATS and the masters." }
      - eval_time: 70m
        alertname: AllotBatchFrameworkDown
        exp_alerts:
          - exp_labels: { job: allot, severity: critical }
            exp_annotations:
              { summary: "The batch framework does not answer, so no job can be submitted." }
      - eval_time: 70m
        alertname: AllotLeaderChangesOften
        exp_alerts:
          - exp_labels: { job: allot, severity: warning }
            exp_annotations:
              {
                summary: "The lead keeps changing. Check the masters' load, and the disks of NATS.",
              }
      - eval_time: 70m
        alertname: AllotMasterMissing
        exp_alerts:
          - exp_labels: { job: allot, severity: warning, name: master-3 }
            exp_annotations:
              { summary: "master-3 does not answer the other masters. See `allot status`." }
      - eval_time: 70m
        alertname: AllotSchedulerMissing
        exp_alerts:
          - exp_labels: { job: allot, severity: warning, name: batch, host: m3 }
            exp_annotations: { summary: "A scheduler does not answer. See `allot status`." }
      - eval_time: 70m
        alertname: AllotReplicaMissing
        exp_alerts:
          - exp_labels: { job: allot, severity: warning, name: nats-3 }
            exp_annotations:
              { summary: "nats-3 does not answer, or has fallen behind. See `allot status`." }
      - eval_time: 70m
        alertname: AllotDiskFilling
        exp_alerts:
          - exp_labels: { job: allot, severity: warning }
            exp_annotations:
              { summary: "The disk of a master or an agent is filling up. See `allot status`." }
      - eval_time: 70m
        alertname: AllotCertificateEnding
        exp_alerts:
          - exp_labels: { job: allot, severity: warning }
            exp_annotations: { summary: "A certificate ends within 60 days. See `allot status`." }
      - eval_time: 70m
        alertname: AllotMixedVersions
        exp_alerts:
          - exp_labels: { job: allot, severity: info }
            exp_annotations:
              { summary: "An upgrade has not reached every service. See `allot status`." }
      - eval_time: 70m
        alertname: AllotAgentsUnhealthy
        exp_alerts:
          - exp_labels: { job: allot, severity: warning }
            exp_annotations: { summary: "Agents that are unhealthy: 2. See `allot agent list`." }
      - eval_time: 70m
        alertname: AllotAgentsSilent
        exp_alerts:
          - exp_labels: { job: allot, severity: warning }
            exp_annotations: { summary: "Agents that are silent: 3. See `allot agent list`." }
      - eval_time: 70m
        alertname: AllotTasksLost
        exp_alerts:
          - exp_labels: { job: allot, severity: warning }
            exp_annotations: { summary: "Tasks were lost with their agent or executor." }
      - eval_time: 70m
        alertname: AllotJobWaitsLong
        exp_alerts:
          - exp_labels: { job: allot, severity: info }
            exp_annotations: { summary: "A job has waited for more than a day. See `allot why`." }
      - eval_time: 70m
        alertname: AllotRoleUnderItsShare
        exp_alerts:
          - exp_labels: { job: allot, severity: info, role: astro }
            exp_annotations:
              { summary: "astro has had under half its due for an hour. Consider --reclaim-after." }

  - name: a service is in trouble, and two masters say so
    interval: 1m
    input_series:
      - series: 'allot_service_instances_wanted{job="allot", instance="m1", job_id="7", job_name="shop", component="db"}'
        values: 1x20
      - series: 'allot_service_instances_ready{job="allot", instance="m1", job_id="7", job_name="shop", component="db"}'
        values: 0x20
      - series: 'allot_service_instances_wanted{job="allot", instance="m2", job_id="7", job_name="shop", component="db"}'
        values: 1x20
      - series: 'allot_service_instances_ready{job="allot", instance="m2", job_id="7", job_name="shop", component="db"}'
        values: 0x20
      - series: 'allot_service_instances_wanted{job="allot", instance="m1", job_id="7", job_name="shop", component="web"}'
        values: 3x20
      - series: 'allot_service_instances_ready{job="allot", instance="m1", job_id="7", job_name="shop", component="web"}'
        values: 2x20
      - series: 'allot_service_restarts_total{job="allot", instance="m1", job_id="7", job_name="shop", component="db", cause="failure"}'
        values: 0+1x20
      - series: 'allot_update_stuck{job="allot", instance="m1", job_id="7", job_name="shop"}'
        values: 1x20
    alert_rule_test:
      - eval_time: 20m
        alertname: AllotServiceDown
        exp_alerts:
          - exp_labels:
              { job: allot, severity: critical, job_id: "7", job_name: shop, component: db }
            exp_annotations: { summary: "db has no ready instance. See `allot why 7`." }
      - eval_time: 20m
        alertname: AllotServiceLacksInstances
        exp_alerts:
          - exp_labels:
              { job: allot, severity: warning, job_id: "7", job_name: shop, component: web }
            exp_annotations: { summary: "web has too few ready instances. See `allot why 7`." }
      - eval_time: 20m
        alertname: AllotServiceRestartsOften
        exp_alerts:
          - exp_labels:
              { job: allot, severity: warning, job_id: "7", job_name: shop, component: db }
            exp_annotations: { summary: "db keeps failing. See `allot logs 7`." }
      - eval_time: 20m
        alertname: AllotUpdateStuck
        exp_alerts:
          - exp_labels: { job: allot, severity: warning, job_id: "7", job_name: shop }
            exp_annotations: { summary: "An update has stopped half way. See `allot job show 7`." }
