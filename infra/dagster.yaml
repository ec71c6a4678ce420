# For a deployed web server and daemon, at $DAGSTER_HOME/dagster.yaml. The password comes from PGPASSWORD.
storage:
  postgres:
    postgres_url:
      env: SHORTLIST_DAGSTER_STORE

telemetry:
  enabled: false
nux:
  enabled: false

# Shortlist's progress lines appear in each run's log.
python_logs:
  managed_python_loggers: [shortlist]
  python_log_level: INFO

# What a step prints is not kept: a library's output could quote a customer.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

retention:
  sensor:
    purge_after_days: 7
