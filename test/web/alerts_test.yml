# For promtool test rules. The cluster is well for 20 minutes, and then all goes wrong at once.
rule_files: [../../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'basalt_leader{instance="m1"}', values: 1x20 0x100}
      - {series: 'up{job="basalt", instance="m2"}', values: 1x20 0x100}
      - {series: 'basalt_master_condition{instance="m1", condition="stalled"}', values: 0x20 1x100}
      - {series: 'basalt_master_condition{instance="m3", condition="mending"}', values: 1x120}
      - {series: 'basalt_master_damage_found{instance="m3"}', values: 0x20 1x100}
      - {series: 'basalt_history_missing_records{instance="m3"}', values: 0x20 7x100}
      - {series: 'basalt_raft_term{instance="m1"}', values: 2x20 3+1x100}
      - {series: 'basalt_raft_index{instance="m1", entry="committed"}', values: 0+10000x120}
      - {series: 'basalt_raft_index{instance="m3", entry="applied"}', values: 0+10000x20 200000x100}
      - {series: 'basalt_host_trouble{host="h1", status="unavail"}', values: _x20 1x100}
      - {series: 'basalt_host_trouble{host="h2", status="closed_Adm"}', values: 1x120}
      - {series: 'basalt_gpu_trouble{host="h3", gpu="2", status="error"}', values: _x20 1x100}
      - {series: 'basalt_gpu_trouble{host="h3", gpu="3", status="closed"}', values: 1x120}
      - {series: 'basalt_gpu_slices{state="stranded"}', values: 1x20 3x100}
      - {series: 'basalt_gpu_slices{state="used"}', values: 6x20 4x100}
      - {series: 'basalt_queue_pending_jobs{queue="normal"}', values: 5x120}
      - {series: 'basalt_queue_longest_wait_seconds{queue="normal"}', values: 41000+60x120}
      - {series: basalt_scheduler_pass_seconds_count, values: 0+10x120}
      - {series: basalt_scheduler_pass_seconds_sum, values: 0+1x20 30+10x100}
      - {series: basalt_token_expiry_timestamp_seconds, values: 1212000x120}
    promql_expr_test:
      - {eval_time: 19m, expr: ALERTS, exp_samples: []}
      - eval_time: 100m
        expr: count by (alertname, host, gpu, queue, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {value: 1, labels: '{alertname="BasaltHasNoLeader"}'}
          - {value: 1, labels: '{alertname="BasaltMasterDown", instance="m2"}'}
          - {value: 1, labels: '{alertname="BasaltMasterDiskBad", instance="m1"}'}
          - {value: 1, labels: '{alertname="BasaltMasterFoundDamage", instance="m3"}'}
          - {value: 1, labels: '{alertname="BasaltHistoryIncomplete", instance="m3"}'}
          - {value: 1, labels: '{alertname="BasaltElectsOften"}'}
          - {value: 1, labels: '{alertname="BasaltMasterBehind", instance="m3"}'}
          - {value: 1, labels: '{alertname="BasaltHostDown", host="h1"}'}
          - {value: 1, labels: '{alertname="BasaltGPUFailed", host="h3", gpu="2"}'}
          - {value: 1, labels: '{alertname="BasaltSlicesStranded"}'}
          - {value: 1, labels: '{alertname="BasaltQueueWaitsLong", queue="normal"}'}
          - {value: 1, labels: '{alertname="BasaltSchedulerSlow"}'}
          - {value: 1, labels: '{alertname="BasaltScrapeTokenExpires"}'}
