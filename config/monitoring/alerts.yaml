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

      - alert: RuntimeWatchdogFindingLasts
        expr: runtime_watchdog_findings{severity="critical"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.reason }} on {{ $labels.instance }} has not cleared.'
          description: Run `runtime-watchdog status` for the cause and the remedy.

      - alert: RuntimeWatchdogWarningLasts
        expr: runtime_watchdog_findings{severity="warning"} > 0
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
        expr: runtime_watchdog_gaps > 0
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
