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
      - series: runtime_watchdog_gaps{instance="a", kind="state-unwritable"}
        values: 1x40
    alert_rule_test:
      - {alertname: RuntimeWatchdogGap, eval_time: 10m}
      - alertname: RuntimeWatchdogGap
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: state-unwritable}
            exp_annotations:
              summary: The watchdog on a has the gap state-unwritable.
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

  - name: each of these gaps fires its own alert and no other, and one that passes soon fires none
    interval: 1m
    input_series:
      - {series: 'runtime_watchdog_gaps{instance="a", kind="policy-refused"}', values: 1x40}
      - {series: 'runtime_watchdog_gaps{instance="a", kind="state-lost"}', values: 1x40}
      - {series: 'runtime_watchdog_gaps{instance="a", kind="alert-failing"}', values: 1x40}
      - {series: 'runtime_watchdog_gaps{instance="a", kind="check-off"}', values: 1x40}
      - {series: 'runtime_watchdog_gaps{instance="a", kind="cannot-restart"}', values: 1x40}
      - {series: 'runtime_watchdog_gaps{instance="a", kind="alerts-left-out"}', values: 1x40}
      - {series: 'runtime_watchdog_gaps{instance="b", kind="policy-refused"}', values: 1 1 0x40}
      - {series: 'runtime_watchdog_gaps{instance="b", kind="alert-failing"}', values: 1 1 0x40}
      - {series: 'runtime_watchdog_gaps{instance="b", kind="check-off"}', values: 1 1 0x40}
      - {series: 'runtime_watchdog_gaps{instance="b", kind="cannot-restart"}', values: 1 1 0x40}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="RuntimeWatchdogStateLost", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogAlertsLeftOut", severity="warning"}', value: 1}
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="RuntimeWatchdogPolicyRefused", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogStateLost", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogAlertFailing", severity="critical"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogCheckOff", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogCannotRestart", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogAlertsLeftOut", severity="warning"}', value: 1}

  - name: each of these reasons fires its own alert and no other, and one that is repaired in time fires none
    interval: 1m
    input_series:
      - {series: 'runtime_watchdog_findings{instance="a", reason="PodsCannotStart", severity="critical"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="PodStuckCreating", severity="warning"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="NetworkNotReady", severity="critical"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="NodeNotReady", severity="critical"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="KubeletDown", severity="critical"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="KubeletCrashLooping", severity="critical"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="KubeletDisconnected", severity="critical"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="KubeletCertificateExpired", severity="critical"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="KubeletCertificateExpired", severity="warning"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="ExecLeftovers", severity="warning"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="b", reason="KubeletDown", severity="critical"}', values: 1 1 0x70}
      - {series: 'runtime_watchdog_findings{instance="b", reason="KubeletDisconnected", severity="critical"}', values: 1 1 0x70}
      - {series: 'runtime_watchdog_findings{instance="b", reason="NetworkNotReady", severity="critical"}', values: 1 1 0x70}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="RuntimeWatchdogKubeletCertificateExpired", severity="critical"}', value: 1}
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="RuntimeWatchdogPodsCannotStart", severity="critical"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogPodStuckCreating", severity="info"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogNetworkNotReady", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogNodeNotReady", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogKubeletDown", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogKubeletCrashLooping", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogKubeletDisconnected", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogKubeletCertificateExpired", severity="critical"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogKubeletCertificateNotRotated", severity="warning"}', value: 1}
          - {labels: '{alertname="RuntimeWatchdogExecLeftovers", severity="info"}', value: 1}

  - name: a kubelet that was stopped on purpose, and a node that is still joining, are only warnings
    interval: 1m
    input_series:
      - {series: 'runtime_watchdog_findings{instance="a", reason="KubeletDown", severity="warning"}', values: 1x70}
      - {series: 'runtime_watchdog_findings{instance="a", reason="NetworkNotReady", severity="warning"}', values: 1x70}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 59m
        exp_samples: []

  - name: three nodes that cannot start pods point to a common cause
    interval: 1m
    input_series:
      - {series: 'runtime_watchdog_findings{job="w", instance="a", reason="PodsCannotStart", severity="critical"}', values: 1 1 1}
      - {series: 'runtime_watchdog_findings{job="w", instance="b", reason="PodsCannotStart", severity="critical"}', values: 1 1 1}
      - {series: 'runtime_watchdog_findings{job="w", instance="c", reason="PodsCannotStart", severity="critical"}', values: 0 0 1}
    alert_rule_test:
      - {alertname: RuntimeWatchdogManyNodesCannotStartPods, eval_time: 1m}
      - alertname: RuntimeWatchdogManyNodesCannotStartPods
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: w}
            exp_annotations:
              summary: Pods cannot start on 3 nodes.
              description: Look for a cause that they share, such as a full subnet or a registry. Replacing nodes may not help.

  - name: two versions start the wait of a week, and one does not
    interval: 1m
    input_series:
      - {series: 'runtime_watchdog_build_info{job="mixed", instance="a", version="1"}', values: 1x5}
      - {series: 'runtime_watchdog_build_info{job="mixed", instance="b", version="2"}', values: 1x5}
      - {series: 'runtime_watchdog_build_info{job="same", instance="c", version="2"}', values: 1x5}
      - {series: 'runtime_watchdog_build_info{job="same", instance="d", version="2"}', values: 1x5}
    promql_expr_test:
      - expr: count by (alertname, alertstate, job) (ALERTS)
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="RuntimeWatchdogVersionsDiffer", alertstate="pending", job="mixed"}', value: 1}
