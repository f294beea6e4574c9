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
          series: 'allot_agents{job="allot", instance="m1", state="unreachable"}',
          values: 0x67 1x2,
        }
      - { series: 'allot_agents{job="allot", instance="m1", state="active"}', values: 9x70 }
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
      - { series: 'allot_agents{job="allot", instance="m1", state="unreachable"}', values: 2x70 }
      - { series: 'allot_agents{job="allot", instance="m2", state="unreachable"}', values: 2x70 }
      - { series: 'allot_agents{job="allot", instance="m1", state="lost"}', values: 1x70 }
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
