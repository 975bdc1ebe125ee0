# Example alerts for Basalt. They take the scrape job to be named basalt.
groups:
  - name: basalt
    rules:
      - alert: BasaltHasNoLeader
        expr: absent(basalt_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No master leads, so no job is taken or started. Running jobs go on."}

      - alert: BasaltMasterDown
        expr: up{job="basalt"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The master at {{ $labels.instance }} cannot be scraped. Run badmin masters."}

      - alert: BasaltMasterDiskBad
        expr: basalt_master_condition{condition=~"stalled|failing"} == 1
        labels: {severity: critical}
        annotations: {summary: "The master at {{ $labels.instance }} is {{ $labels.condition }}. Run badmin masters."}

      - alert: BasaltMasterFoundDamage
        expr: basalt_master_damage_found > 0
        labels: {severity: warning}
        annotations: {summary: "The master at {{ $labels.instance }} has found its files damaged. Have its disk checked, and restart its mbatchd."}

      - alert: BasaltHistoryIncomplete
        expr: basalt_history_missing_records > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The master at {{ $labels.instance }} lacks records of finished jobs. Run badmin masters."}

      - alert: BasaltElectsOften
        expr: max(changes(basalt_raft_term[15m])) > 5
        labels: {severity: warning}
        annotations: {summary: "The masters keep electing. Look at their disks and network."}

      - alert: BasaltMasterBehind
        expr: scalar(max(basalt_raft_index{entry="committed"})) - basalt_raft_index{entry="applied"} > 50000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The master at {{ $labels.instance }} is far behind the leader."}

      - alert: BasaltHostDown
        expr: max by (host, status) (basalt_host_trouble{status=~"unavail|closed_LIM|closed_Fail"})
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} is {{ $labels.status }}. Run bhosts -l {{ $labels.host }}."}

      - alert: BasaltGPUFailed
        expr: max by (host, gpu) (basalt_gpu_trouble{status="error"})
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.host }} has failed. Run basalt doctor there."}

      - alert: BasaltSlicesStranded
        expr: sum(basalt_gpu_slices{state="stranded"}) / sum(basalt_gpu_slices) > 0.2 and sum(basalt_queue_pending_jobs) > 0
        for: 1h
        labels: {severity: info}
        annotations: {summary: "Over a fifth of the GPU slices are stranded while jobs wait."}

      - alert: BasaltQueueWaitsLong
        expr: max by (queue) (basalt_queue_longest_wait_seconds) > 12 * 3600
        labels: {severity: info}
        annotations: {summary: "A job has waited over 12 hours in {{ $labels.queue }}. Run bjobs -u all -psum -q {{ $labels.queue }}."}

      - alert: BasaltSchedulerSlow
        expr: sum(rate(basalt_scheduler_pass_seconds_sum[5m])) / sum(rate(basalt_scheduler_pass_seconds_count[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The scheduler's passes take over half a second."}

      - alert: BasaltScrapeTokenExpires
        expr: min(basalt_token_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations: {summary: "Prometheus's token expires within two weeks. Run basalt web token --scope metrics."}
