# Prometheus alert rules for runtime-watchdog. Test them with: promtool test rules alerts.test.yaml
groups:
  - name: runtime-watchdog
    rules:
      # A frozen service, or a dead one whose textfile lingers, shows an old timestamp. A dead listener shows
      # none; a node that has left the fleet does not count, because it is no longer a target. The last term
      # covers a service that never started, if the scrape job has that name.
      - alert: RuntimeWatchdogSilent
        expr: |
          time() - runtime_watchdog_last_update_timestamp_seconds > 180
          or
          (
            last_over_time(runtime_watchdog_last_update_timestamp_seconds[1d]) * 0
            unless runtime_watchdog_last_update_timestamp_seconds
          ) and on (job, instance) up
          or
          up{job="runtime-watchdog"} == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The watchdog on {{ $labels.instance }} has gone silent.
          description: Nothing there is being checked or repaired. Run `systemctl status runtime-watchdog`.

      - alert: RuntimeWatchdogEscalated
        expr: runtime_watchdog_escalated_incidents > 0
        labels:
          severity: critical
        annotations:
          summary: The watchdog on {{ $labels.instance }} cannot repair {{ $labels.reason }}.
          description: Its repairs have failed or are not allowed. Run `runtime-watchdog incidents`.

      # This and the next rule leave out the reasons that have a rule of their own.
      - alert: RuntimeWatchdogFindingLasts
        expr: |
          runtime_watchdog_findings{severity="critical",
            reason!~"PodsCannotStart|NetworkNotReady|NodeNotReady|Kubelet(Down|CrashLooping|Disconnected|CertificateExpired)"
          } > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.reason }} on {{ $labels.instance }} has not cleared.'
          description: Run `runtime-watchdog status` for the cause and the remedy.

      - alert: RuntimeWatchdogWarningLasts
        expr: runtime_watchdog_findings{severity="warning", reason!~"PodStuckCreating|KubeletCertificateExpired|ExecLeftovers"} > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: The watchdog on {{ $labels.instance }} keeps warning of {{ $labels.reason }}.
          description: Run `runtime-watchdog status` for the cause and the remedy.

      - alert: RuntimeWatchdogBudgetSpent
        expr: runtime_watchdog_budget_used >= runtime_watchdog_budget_limit > 0
        labels:
          severity: warning
        annotations:
          summary: The budget {{ $labels.budget }} on {{ $labels.instance }} is spent.
          description: The next such fault is not repaired. Run `runtime-watchdog incidents`.

      - alert: RuntimeWatchdogCannotCheck
        expr: runtime_watchdog_check_verdict{verdict="unknown"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.check }} check on {{ $labels.instance }} cannot tell.
          description: Faults that it would find go unnoticed. Run `runtime-watchdog status`.

      - alert: RuntimeWatchdogGap
        expr: runtime_watchdog_gaps{kind!~"policy-refused|state-lost|alert-failing|alerts-left-out|check-off|cannot-restart"} > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The watchdog on {{ $labels.instance }} has the gap {{ $labels.kind }}.
          description: It would miss a fault, or could not repair one. Run `runtime-watchdog status`.

      - alert: RuntimeWatchdogRestarting
        expr: changes(runtime_watchdog_start_time_seconds[30m]) >= 3
        labels:
          severity: warning
        annotations:
          summary: The watchdog on {{ $labels.instance }} keeps restarting.
          description: Run `journalctl -u runtime-watchdog`.

      - alert: RuntimeWatchdogPausedLong
        expr: runtime_watchdog_paused == 1
        for: 6h
        labels:
          severity: info
        annotations:
          summary: Repairs on {{ $labels.instance }} have been paused for hours.
          description: Run `runtime-watchdog status` to see by what.

  - name: runtime-watchdog-gaps
    rules:
      - alert: RuntimeWatchdogPolicyRefused
        expr: runtime_watchdog_gaps{kind="policy-refused"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The watchdog on {{ $labels.instance }} has refused its new policy.
          description: It keeps the old one, and would not start again. Run `runtime-watchdog policy check`.

      - alert: RuntimeWatchdogStateLost
        expr: runtime_watchdog_gaps{kind="state-lost"} > 0
        labels:
          severity: warning
        annotations:
          summary: The watchdog on {{ $labels.instance }} has lost its saved state.
          description: A pause may be lost, and reboots and disruptive repairs are held. Run `runtime-watchdog status`.

      - alert: RuntimeWatchdogAlertFailing
        expr: runtime_watchdog_gaps{kind="alert-failing"} > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: An alert of the watchdog on {{ $labels.instance }} cannot be delivered.
          description: An incident there may have reached nobody. Run `runtime-watchdog alert-test`.

      - alert: RuntimeWatchdogCheckOff
        expr: runtime_watchdog_gaps{kind="check-off"} > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: An error has turned a check off on {{ $labels.instance }}.
          description: Faults that it would find go unnoticed. Run `runtime-watchdog doctor`.

      - alert: RuntimeWatchdogCannotRestart
        expr: runtime_watchdog_gaps{kind="cannot-restart"} > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A daemon on {{ $labels.instance }} would not be restarted if it froze.
          description: Run `runtime-watchdog doctor` for the change that would allow it.

      - alert: RuntimeWatchdogAlertsLeftOut
        expr: runtime_watchdog_gaps{kind="alerts-left-out"} > 0
        labels:
          severity: warning
        annotations:
          summary: The watchdog on {{ $labels.instance }} has more incidents than it may send.
          description: Run `runtime-watchdog incidents` for those that were left out.

      - alert: RuntimeWatchdogVersionsDiffer
        expr: count by (job) (count by (job, version) (runtime_watchdog_build_info)) > 1
        for: 7d
        labels:
          severity: info
        annotations:
          summary: Nodes of the job {{ $labels.job }} have run different versions of the watchdog for a week.
          description: A roll-out has not finished. The dashboard counts the nodes of each version.

  - name: runtime-watchdog-reasons
    rules:
      - alert: RuntimeWatchdogPodsCannotStart
        expr: runtime_watchdog_findings{reason="PodsCannotStart", severity="critical"} > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No pod can start on {{ $labels.instance }}.
          description: Run `runtime-watchdog status` for the cause and the remedy.

      - alert: RuntimeWatchdogPodStuckCreating
        expr: runtime_watchdog_findings{reason="PodStuckCreating", severity="warning"} > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A pod on {{ $labels.instance }} has long been waiting to start.
          description: Run `runtime-watchdog status` to see for what.

      - alert: RuntimeWatchdogNetworkNotReady
        expr: runtime_watchdog_findings{reason="NetworkNotReady", severity="critical"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The pod network on {{ $labels.instance }} is not ready.
          description: Run `runtime-watchdog status` for the cause and the remedy.

      - alert: RuntimeWatchdogNodeNotReady
        expr: runtime_watchdog_findings{reason="NodeNotReady", severity="critical"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} is not Ready, and no other finding explains it.'
          description: Run `runtime-watchdog status` for the kubelet's own message.

      - alert: RuntimeWatchdogKubeletDown
        expr: runtime_watchdog_findings{reason="KubeletDown", severity="critical"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The kubelet on {{ $labels.instance }} has failed.
          description: Run `runtime-watchdog status` for the cause and the remedy.

      - alert: RuntimeWatchdogKubeletCrashLooping
        expr: runtime_watchdog_findings{reason="KubeletCrashLooping", severity="critical"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The kubelet on {{ $labels.instance }} keeps exiting.
          description: Run `runtime-watchdog status` for its last error.

      - alert: RuntimeWatchdogKubeletDisconnected
        expr: runtime_watchdog_findings{reason="KubeletDisconnected", severity="critical"} > 0
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: The kubelet on {{ $labels.instance }} does not renew its Lease.
          description: The API server answers there, yet its pods will be evicted. Run `runtime-watchdog status`.

      - alert: RuntimeWatchdogKubeletCertificateExpired
        expr: runtime_watchdog_findings{reason="KubeletCertificateExpired", severity="critical"} > 0
        labels:
          severity: critical
        annotations:
          summary: The certificate of the kubelet on {{ $labels.instance }} has expired.
          description: Run `runtime-watchdog status` for the cause and the remedy.

      - alert: RuntimeWatchdogKubeletCertificateNotRotated
        expr: runtime_watchdog_findings{reason="KubeletCertificateExpired", severity="warning"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The kubelet on {{ $labels.instance }} is late in renewing its certificate.
          description: Run `kubectl get csr` to look for a request that waits for approval.

      - alert: RuntimeWatchdogExecLeftovers
        expr: runtime_watchdog_findings{reason="ExecLeftovers", severity="warning"} > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: Processes from timed-out execs pile up on {{ $labels.instance }}.
          description: Run `runtime-watchdog status` to see in which container.

      - alert: RuntimeWatchdogManyNodesCannotStartPods
        expr: count by (job) (runtime_watchdog_findings{reason="PodsCannotStart", severity="critical"} > 0) >= 3
        labels:
          severity: critical
        annotations:
          summary: Pods cannot start on {{ $value }} nodes.
          description: Look for a cause that they share, such as a full subnet or a registry. Replacing nodes may not help.
