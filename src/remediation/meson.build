pure_sources += files(
  'alert_queue.cpp',
  'alerts.cpp',
  'budgets.cpp',
  'context.cpp',
  'gate.cpp',
  'incident_tracker.cpp',
  'notifier.cpp',
  'outcome.cpp',
  'prediction.cpp',
  'remediation.cpp',
  'state_keeper.cpp',
  'timeline.cpp',
)
