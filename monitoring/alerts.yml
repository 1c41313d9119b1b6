# Prometheus alert rules for Warpline. They assume that its scrape job is called "warpline".
groups:
  - name: warpline
    rules:
      - alert: WarplineDown
        expr: up{job="warpline"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Running work carries on, but without another member nothing new starts."
      - alert: WarplineNoActiveMember
        expr: max by (job) (warpline_failover_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member is active. Running work carries on, but nothing new starts. The members' logs say why."
      - alert: WarplineStandbyNotReady
        expr: warpline_failover_standby_ready == 0 and on (instance) warpline_failover_active == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.standby }} could not take over. It is down, or its page /cluster/cluster says why."
      - alert: WarplineStandbyLagging
        expr: warpline_failover_lag_bytes > 2^25 and on (instance) warpline_failover_active == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.standby }} lacks {{ $value | humanize1024 }}B of the log. Past 64 MiB it needs a whole copy."
      - alert: WarplineWithoutZooKeeper
        expr: warpline_failover_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.member }} has no session with ZooKeeper, and so cannot be active."
      - alert: WarplineFailingOver
        expr: max by (job) (increase(warpline_failovers_total[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "The lock has moved more than three times in half an hour."
      - alert: WarplineDiskLow
        expr: warpline_store_free_bytes < 2^30
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The data folder has {{ $value | humanize1024 }}B left. Submissions are refused when it runs out."
      - alert: WarplineSchedulerLagging
        expr: histogram_quantile(0.99, rate(warpline_scheduler_lag_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commands wait {{ $value | humanizeDuration }} for the scheduler."
      - alert: WarplineSlowDisk
        expr: histogram_quantile(0.99, rate(warpline_store_sync_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A write takes {{ $value | humanizeDuration }} to reach the disk, and every answer waits for it."
      - alert: WarplineReloadRefused
        expr: warpline_config_last_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The configuration files have errors and are not in force. `warpline reload` lists them."
      - alert: WarplineNodesOut
        expr: warpline_nodes{state=~"LOST|UNHEALTHY"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are {{ $labels.state }}."
      - alert: WarplineQueueBelowGuarantee
        expr: >-
          warpline_queue_used_resources{resource="memory", queue!="root"}
            < 0.5 * warpline_queue_steady_share_resources
          and on (instance, queue) warpline_queue_waiting_apps{reason=~"no_room|room_held|holding"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} waits for room with less than half of what it is due when all are busy. Preemption would win it back."
      - alert: WarplineNothingFits
        expr: warpline_queue_waiting_apps{queue="root", reason=~"no_nodes|nodes_too_small"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} applications ask for what no usable node has. `warpline explain` says what."
      - alert: WarplineTokensNotRenewed
        expr: warpline_app_tokens_failing > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tokens of applications cannot be renewed or replaced. Their diagnostics say why."
