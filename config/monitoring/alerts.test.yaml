rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a frozen service and a dead listener are silent; a healthy node and a removed one are not
    interval: 1m
    input_series:
      - series: runtime_watchdog_last_update_timestamp_seconds{job="w", instance="healthy"}
        values: 0+60x20
      - series: up{job="w", instance="healthy"}
        values: 1x20
      - series: runtime_watchdog_last_update_timestamp_seconds{job="w", instance="frozen"}
        values: 0+60x5 300x15
      - series: runtime_watchdog_last_update_timestamp_seconds{job="w", instance="dead"}
        values: 0+60x5 stale
      - series: up{job="w", instance="dead"}
        values: 1x5 0x15
      - series: runtime_watchdog_last_update_timestamp_seconds{job="w", instance="removed"}
        values: 0+60x5 stale
      - series: up{job="w", instance="removed"}
        values: 1x5 stale
    alert_rule_test:
      - {alertname: RuntimeWatchdogSilent, eval_time: 8m}
      - alertname: RuntimeWatchdogSilent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: w, instance: frozen}
            exp_annotations:
              summary: The watchdog on frozen has gone silent.
              description: Nothing there is being checked or repaired. Run `systemctl status runtime-watchdog`.
          - exp_labels: {severity: critical, job: w, instance: dead}
            exp_annotations:
              summary: The watchdog on dead has gone silent.
              description: Nothing there is being checked or repaired. Run `systemctl status runtime-watchdog`.

  - name: a service that never started is silent
    interval: 1m
    input_series:
      - series: up{job="runtime-watchdog", instance="a"}
        values: 0x5
    promql_expr_test:
      - expr: count(ALERTS{alertname="RuntimeWatchdogSilent", alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: "{}", value: 1}]

  - name: an escalation fires at once
    interval: 1m
    input_series:
      - series: runtime_watchdog_escalated_incidents{instance="a", reason="MountHung"}
        values: _ _ 1 1
    alert_rule_test:
      - {alertname: RuntimeWatchdogEscalated, eval_time: 1m}
      - alertname: RuntimeWatchdogEscalated
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, reason: MountHung}
            exp_annotations:
              summary: The watchdog on a cannot repair MountHung.
              description: Its repairs have failed or are not allowed. Run `runtime-watchdog incidents`.

  - name: a finding that is repaired in time stays quiet
    interval: 1m
    input_series:
      - series: runtime_watchdog_findings{instance="a", reason="RuntimeDown", severity="critical"}
        values: 0 1 1 0 1x10
    alert_rule_test:
      - {alertname: RuntimeWatchdogFindingLasts, eval_time: 7m}
      - alertname: RuntimeWatchdogFindingLasts
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: RuntimeDown}
            exp_annotations:
              summary: RuntimeDown on a has not cleared.
              description: Run `runtime-watchdog status` for the cause and the remedy.

  - name: a warning gets an hour
    interval: 1m
    input_series:
      - series: runtime_watchdog_findings{instance="a", reason="RuntimeSlow", severity="warning"}
        values: 1x70
    alert_rule_test:
      - {alertname: RuntimeWatchdogWarningLasts, eval_time: 59m}
      - alertname: RuntimeWatchdogWarningLasts
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, reason: RuntimeSlow}
            exp_annotations:
              summary: The watchdog on a keeps warning of RuntimeSlow.
              description: Run `runtime-watchdog status` for the cause and the remedy.

  - name: a budget of zero is off, not spent
    interval: 1m
    input_series:
      - series: runtime_watchdog_budget_used{instance="a", budget="restart/docker.service"}
        values: 1 2 3
      - series: runtime_watchdog_budget_limit{instance="a", budget="restart/docker.service"}
        values: 3 3 3
      - series: runtime_watchdog_budget_used{instance="a", budget="reboot"}
        values: 0 0 0
      - series: runtime_watchdog_budget_limit{instance="a", budget="reboot"}
        values: 0 0 0
    alert_rule_test:
      - {alertname: RuntimeWatchdogBudgetSpent, eval_time: 1m}
      - alertname: RuntimeWatchdogBudgetSpent
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, budget: restart/docker.service}
            exp_annotations:
              summary: The budget restart/docker.service on a is spent.
              description: The next such fault is not repaired. Run `runtime-watchdog incidents`.

  - name: a check that stays unknown
    interval: 1m
    input_series:
      - series: runtime_watchdog_check_verdict{instance="a", check="pods", verdict="unknown"}
        values: 1x40
      - series: runtime_watchdog_check_verdict{instance="a", check="list", verdict="unknown"}
        values: 0x40
    alert_rule_test:
      - {alertname: RuntimeWatchdogCannotCheck, eval_time: 29m}
      - alertname: RuntimeWatchdogCannotCheck
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, check: pods, verdict: unknown}
            exp_annotations:
              summary: The pods check on a cannot tell.
              description: Faults that it would find go unnoticed. Run `runtime-watchdog status`.

  - name: one restart is an upgrade, three are a loop
    interval: 1m
    input_series:
      - series: runtime_watchdog_start_time_seconds{instance="a"}
        values: 0 60 60 180 240
    alert_rule_test:
      - {alertname: RuntimeWatchdogRestarting, eval_time: 2m}
      - alertname: RuntimeWatchdogRestarting
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The watchdog on a keeps restarting.
              description: Run `journalctl -u runtime-watchdog`.

  - name: a gap that lasts
    interval: 1m
    input_series:
      - series: runtime_watchdog_gaps{instance="a", kind="state-lost"}
        values: 1x40
    alert_rule_test:
      - {alertname: RuntimeWatchdogGap, eval_time: 10m}
      - alertname: RuntimeWatchdogGap
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: state-lost}
            exp_annotations:
              summary: The watchdog on a has the gap state-lost.
              description: It would miss a fault, or could not repair one. Run `runtime-watchdog status`.

  - name: a forgotten pause
    interval: 1m
    input_series:
      - series: runtime_watchdog_paused{instance="a"}
        values: 1x370
    alert_rule_test:
      - {alertname: RuntimeWatchdogPausedLong, eval_time: 1h}
      - alertname: RuntimeWatchdogPausedLong
        eval_time: 361m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: Repairs on a have been paused for hours.
              description: Run `runtime-watchdog status` to see by what.
