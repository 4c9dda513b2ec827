# promtool test rules packaging/prometheus/alerts_test.yml

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: each kind raises its own alert once it has lasted
    interval: 1m
    input_series:
      - series: 'fiberprof_finding{process="shop", kind="long_slice", severity="warning", subject="resize"}'
        values: 1x40
      - series: 'fiberprof_finding{process="shop", kind="blocking_in_fiber", severity="warning", subject="query"}'
        values: 1x40
      - series: 'fiberprof_finding{process="shop", kind="cpu_throttled", severity="warning"}'
        values: 1x40
      - series: 'fiberprof_finding{process="shop", kind="cpu_contention", severity="warning"}'
        values: 1x40
      - series: 'fiberprof_finding{process="shop", kind="queue_delay", severity="warning", subject_type="worker", subject="41"}'
        values: 1x40
      - series: 'fiberprof_finding{process="shop", kind="tiny_slices", severity="warning", subject="relay"}'
        values: 1x40
      - series: 'fiberprof_finding{process="shop", kind="imbalance", severity="warning", subject="42"}'
        values: 1x40
      - series: 'fiberprof_finding{process="shop", kind="park_churn", severity="warning"}'
        values: 1x40
      - series: 'fiberprof_finding{process="shop", kind="gc_pauses", severity="warning"}'
        values: 1x40
      - series: 'fiberprof_finding{process="shop", kind="fiber_growth", severity="warning", subject="session"}'
        values: 1x40
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 9m
        exp_samples: []
    alert_rule_test:
      - {eval_time: 29m, alertname: FiberprofFiberGrowth, exp_alerts: []}
      - {eval_time: 30m, alertname: FiberprofCriticalFinding, exp_alerts: []}
      - eval_time: 10m
        alertname: FiberprofLongSlice
        exp_alerts:
          - exp_labels: {process: shop, kind: long_slice, severity: warning, subject: "resize"}
            exp_annotations:
              summary: "A fiber of resize in shop keeps its worker for too long"
              description: "Yield in the loop, or move the work to a thread. `fiberprof profile` shows the code."
      - eval_time: 10m
        alertname: FiberprofBlockingInFiber
        exp_alerts:
          - exp_labels: {process: shop, kind: blocking_in_fiber, severity: warning, subject: "query"}
            exp_annotations:
              summary: "query in shop sleeps in the kernel while it holds a worker"
              description: "Use the runtime's own timers, I/O and locks. `fiberprof profile --off-cpu` shows the call."
      - eval_time: 10m
        alertname: FiberprofCpuThrottled
        exp_alerts:
          - exp_labels: {process: shop, kind: cpu_throttled, severity: warning}
            exp_annotations:
              summary: "A CPU quota holds up the fibers of shop"
              description: "Raise the limit, or run no more workers than it pays for."
      - eval_time: 10m
        alertname: FiberprofCpuContention
        exp_alerts:
          - exp_labels: {process: shop, kind: cpu_contention, severity: warning}
            exp_annotations:
              summary: "Other threads take the CPU from the fibers of shop"
              description: "Give it cores of its own, or run fewer workers. A report names who had the CPU."
      - eval_time: 10m
        alertname: FiberprofQueueDelay
        exp_alerts:
          - exp_labels: {process: shop, kind: queue_delay, severity: warning, subject_type: worker, subject: "41"}
            exp_annotations:
              summary: "Fibers wait long for a worker in shop (worker 41)"
              description: "Look for long slices and blocking first. Without either, it needs more workers or less load."
      - eval_time: 10m
        alertname: FiberprofTinySlices
        exp_alerts:
          - exp_labels: {process: shop, kind: tiny_slices, severity: info, subject: "relay"}
            exp_annotations:
              summary: "relay in shop switches so often that scheduling is much of its cost"
              description: "Do more work between switches, for example in batches."
      - eval_time: 10m
        alertname: FiberprofImbalance
        exp_alerts:
          - exp_labels: {process: shop, kind: imbalance, severity: info}
            exp_annotations:
              summary: "Fibers queue on one worker of shop while another is idle"
              description: "Check that idle workers can steal, and that fibers are not pinned."
      - eval_time: 10m
        alertname: FiberprofParkChurn
        exp_alerts:
          - exp_labels: {process: shop, kind: park_churn, severity: info}
            exp_annotations:
              summary: "The workers of shop park and are woken again at once"
              description: "Run fewer workers, or let them spin briefly before they park."
      - eval_time: 10m
        alertname: FiberprofGcPauses
        exp_alerts:
          - exp_labels: {process: shop, kind: gc_pauses, severity: warning}
            exp_annotations:
              summary: "The collector stops shop for too long"
              description: "Allocate less or give the heap more room. On a crowded host, mend that first."
      - eval_time: 30m
        alertname: FiberprofFiberGrowth
        exp_alerts:
          - exp_labels: {process: shop, kind: fiber_growth, severity: warning, subject: "session"}
            exp_annotations:
              summary: "Fibers pile up in shop (session)"
              description: "They may be leaking. `fiberprof dump` shows what they wait for."

  - name: a finding that comes and goes raises nothing
    interval: 1m
    input_series:
      - series: 'fiberprof_finding{kind="gc_pauses", severity="warning"}'
        values: 1x7 stale 1x7
      - series: 'fiberprof_finding{kind="long_slice", severity="critical"}'
        values: 1x3 stale 1x3 stale
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 16m
        exp_samples: []

  - name: the wait goes on when the severity or the busy worker changes
    interval: 1m
    input_series:
      - series: 'fiberprof_finding{kind="gc_pauses", severity="warning"}'
        values: 1x7 stale
      - series: 'fiberprof_finding{kind="gc_pauses", severity="critical"}'
        values: _x8 1x2
      - series: 'fiberprof_finding{kind="imbalance", severity="warning", subject="41"}'
        values: 1x5 stale
      - series: 'fiberprof_finding{kind="imbalance", severity="warning", subject="42"}'
        values: _x6 1x4
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="FiberprofGcPauses"}', value: 1}
          - {labels: '{alertname="FiberprofImbalance"}', value: 1}

  - name: a critical finding raises an alert sooner
    interval: 1m
    input_series:
      - series: 'fiberprof_finding{pid="7", process="shop", kind="cpu_throttled", severity="critical"}'
        values: 1x5
    alert_rule_test:
      - {eval_time: 4m, alertname: FiberprofCriticalFinding, exp_alerts: []}
      - eval_time: 5m
        alertname: FiberprofCriticalFinding
        exp_alerts:
          - exp_labels: {pid: "7", process: shop, kind: cpu_throttled, severity: critical}
            exp_annotations:
              summary: "cpu_throttled is critical in shop"
              description: "`fiberprof -p 7` on its host gives the evidence and advice."

  - name: only the daemon and the target in trouble raise alerts on health
    interval: 1m
    input_series:
      - {series: 'up{job="fiberprof", instance="a"}', values: 0x30}
      - {series: 'up{job="fiberprof", instance="b"}', values: 1x30}
      - {series: 'up{job="node", instance="b"}', values: 0x30}
      - {series: 'fiberprof_observed_seconds_total{process="shop"}', values: 600x30}
      - {series: 'fiberprof_observed_seconds_total{process="sound"}', values: 0+60x30}
      - {series: 'fiberprof_overhead_ratio{process="shop"}', values: 0.25x30}
      - {series: 'fiberprof_overhead_seconds_total{process="shop"}', values: 0+15x30}
      - {series: 'fiberprof_overhead_ratio{process="sound"}', values: 0.01x30}
      - {series: 'fiberprof_overhead_seconds_total{process="sound"}', values: 0+0.6x30}
      - {series: 'fiberprof_overhead_ratio{process="idle"}', values: 0.25x30}
      - {series: 'fiberprof_overhead_seconds_total{process="idle"}', values: 0+0.01x30}
      - {series: 'fiberprof_lost_events_total{process="shop"}', values: 0+1x30}
      - {series: 'fiberprof_lost_events_total{process="sound"}', values: 0x18 500x11}
      - {series: 'fiberprof_target_failures_total{instance="a"}', values: 0+1x30}
      - {series: 'fiberprof_target_failures_total{instance="b"}', values: 0x18 1x11}
    alert_rule_test:
      - eval_time: 20m
        alertname: FiberprofDown
        exp_alerts:
          - exp_labels: {job: fiberprof, instance: a, severity: warning}
            exp_annotations:
              summary: "fiberprof on a cannot be scraped"
              description: "No finding from that host can raise an alert. Check the daemon and its token."
      - eval_time: 20m
        alertname: FiberprofStalled
        exp_alerts:
          - exp_labels: {process: shop, severity: warning}
            exp_annotations:
              summary: "fiberprof's figures for shop have fallen behind"
              description: "Its rates are too low. See the daemon's log, and whether it gets CPU time."
      - eval_time: 20m
        alertname: FiberprofCostly
        exp_alerts:
          - exp_labels: {process: shop, severity: warning}
            exp_annotations:
              summary: "fiberprof costs shop 25%"
              description: "Use --mode auto with a lower --budget, or --mode sample."
      - eval_time: 20m
        alertname: FiberprofLosingEvents
        exp_alerts:
          - exp_labels: {process: shop, severity: info}
            exp_annotations:
              summary: "fiberprof loses events of shop"
              description: "Its figures for that process may be too low."
      - eval_time: 20m
        alertname: FiberprofCannotAttach
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "fiberprof on a keeps failing to measure a process"
              description: "Its log names the process and the cause."

  - name: a refused process raises an alert through its restarts, and a shell beside a target none
    interval: 1m
    input_series:
      - {series: 'fiberprof_target_refused{instance="a", pid="7", process="shop"}', values: 1x5 stale}
      - {series: 'fiberprof_target_refused{instance="a", pid="8", process="shop"}', values: _x6 1x30}
      - {series: 'fiberprof_target_refused{instance="a", pid="9", process="tool"}', values: _x6 1x5 stale}
      - {series: 'fiberprof_targets{instance="a"}', values: 1x30}
      - {series: 'fiberprof_targets_left_out{instance="a"}', values: 2x30}
      - {series: 'fiberprof_targets{instance="b"}', values: 0x30}
      - {series: 'fiberprof_targets_left_out{instance="b"}', values: 1x30}
      - {series: 'fiberprof_targets{instance="c"}', values: 0x30}
      - {series: 'fiberprof_targets_left_out{instance="c"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: FiberprofTargetRefused, exp_alerts: []}
      - eval_time: 10m
        alertname: FiberprofTargetRefused
        exp_alerts:
          - exp_labels: {instance: a, process: shop, severity: warning}
            exp_annotations:
              summary: "fiberprof on a refuses to measure shop"
              description: "Its log says why. After an upgrade of the runtime, upgrade fiberprof too."
      - eval_time: 30m
        alertname: FiberprofMeasuresNothing
        exp_alerts:
          - exp_labels: {instance: b, severity: warning}
            exp_annotations:
              summary: "fiberprof on b measures none of the processes that it selects"
              description: "Its log names each of them and the cause."
