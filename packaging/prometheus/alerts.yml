# Alerts on fiberprof's findings and on its own health. alerts_test.yml has their tests.
#
# fiberprof_finding stays at 1 for a minute after a report has raised it. So "for: 10m" means at
# least once in each of ten minutes. When a finding is raised is set by serve's --threshold.

groups:
  - name: fiberprof-findings
    # Severity is left out of the series, so that a change of it does not start the wait again.
    rules:
      - alert: FiberprofLongSlice
        expr: max without (severity) (fiberprof_finding{kind="long_slice"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A fiber of {{ $labels.subject }} in {{ $labels.process }} keeps its worker for too long"
          description: "Yield in the loop, or move the work to a thread. `fiberprof profile` shows the code."

      - alert: FiberprofBlockingInFiber
        expr: max without (severity) (fiberprof_finding{kind="blocking_in_fiber"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} in {{ $labels.process }} sleeps in the kernel while it holds a worker"
          description: "Use the runtime's own timers, I/O and locks. `fiberprof profile --off-cpu` shows the call."

      - alert: FiberprofCpuThrottled
        expr: max without (severity) (fiberprof_finding{kind="cpu_throttled"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A CPU quota holds up the fibers of {{ $labels.process }}"
          description: "Raise the limit, or run no more workers than it pays for."

      - alert: FiberprofCpuContention
        expr: max without (severity) (fiberprof_finding{kind="cpu_contention"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Other threads take the CPU from the fibers of {{ $labels.process }}"
          description: "Give it cores of its own, or run fewer workers. A report names who had the CPU."

      - alert: FiberprofQueueDelay
        expr: max without (severity) (fiberprof_finding{kind="queue_delay"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Fibers wait long for a worker in {{ $labels.process }} ({{ $labels.subject_type }} {{ $labels.subject }})"
          description: "Look for long slices and blocking first. Without either, it needs more workers or less load."

      - alert: FiberprofTinySlices
        expr: max without (severity) (fiberprof_finding{kind="tiny_slices"})
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.subject }} in {{ $labels.process }} switches so often that scheduling is much of its cost"
          description: "Do more work between switches, for example in batches."

      - alert: FiberprofImbalance
        # The busy worker may be another one each time.
        expr: max without (severity, subject) (fiberprof_finding{kind="imbalance"})
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "Fibers queue on one worker of {{ $labels.process }} while another is idle"
          description: "Check that idle workers can steal, and that fibers are not pinned."

      - alert: FiberprofParkChurn
        expr: max without (severity) (fiberprof_finding{kind="park_churn"})
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "The workers of {{ $labels.process }} park and are woken again at once"
          description: "Run fewer workers, or let them spin briefly before they park."

      - alert: FiberprofGcPauses
        expr: max without (severity) (fiberprof_finding{kind="gc_pauses"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The collector stops {{ $labels.process }} for too long"
          description: "Allocate less or give the heap more room. On a crowded host, mend that first."

      - alert: FiberprofFiberGrowth
        expr: max without (severity) (fiberprof_finding{kind="fiber_growth"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Fibers pile up in {{ $labels.process }}{{ with $labels.subject }} ({{ . }}){{ end }}"
          description: "They may be leaking. `fiberprof dump` shows what they wait for."

      - alert: FiberprofCriticalFinding
        expr: fiberprof_finding{severity="critical"}
        for: 5m
        annotations:
          summary: "{{ $labels.kind }} is critical in {{ $labels.process }}"
          description: "`fiberprof -p {{ $labels.pid }}` on its host gives the evidence and advice."

  - name: fiberprof-health
    rules:
      - alert: FiberprofDown
        expr: up{job="fiberprof"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "fiberprof on {{ $labels.instance }} cannot be scraped"
          description: "No finding from that host can raise an alert. Check the daemon and its token."

      - alert: FiberprofStalled
        expr: rate(fiberprof_observed_seconds_total[5m]) < 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "fiberprof's figures for {{ $labels.process }} have fallen behind"
          description: "Its rates are too low. See the daemon's log, and whether it gets CPU time."

      - alert: FiberprofCostly
        # Twice the default --budget, also of its floor: a quarter of a core.
        expr: >-
          avg_over_time(fiberprof_overhead_ratio[5m]) > 0.02
          and rate(fiberprof_overhead_seconds_total[5m]) > 0.005
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "fiberprof costs {{ $labels.process }} {{ $value | humanizePercentage }}"
          description: "Use --mode auto with a lower --budget, or --mode sample."

      - alert: FiberprofLosingEvents
        expr: rate(fiberprof_lost_events_total[5m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "fiberprof loses events of {{ $labels.process }}"
          description: "Its figures for that process may be too low."

      - alert: FiberprofCannotAttach
        # A failed target is tried again every two minutes.
        expr: increase(fiberprof_target_failures_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "fiberprof on {{ $labels.instance }} keeps failing to measure a process"
          description: "Its log names the process and the cause."

      - alert: FiberprofTargetRefused
        # By name, so that a process which keeps restarting does not start the wait again.
        expr: count without (pid) (fiberprof_target_refused)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "fiberprof on {{ $labels.instance }} refuses to measure {{ $labels.process }}"
          description: "Its log says why. After an upgrade of the runtime, upgrade fiberprof too."

      - alert: FiberprofMeasuresNothing
        expr: fiberprof_targets == 0 and fiberprof_targets_left_out > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "fiberprof on {{ $labels.instance }} measures none of the processes that it selects"
          description: "Its log names each of them and the cause."
