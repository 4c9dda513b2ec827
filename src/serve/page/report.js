// The parts of a JSON report that the page reads. docs/reference.md describes them.

/**
 * @typedef {Record<string, number | null> & { bounds: Record<string, number[]> }} Metrics
 * @typedef {Metrics & { name: string | null }} Group
 * @typedef {Metrics & { tid: number, name: string | null }} Worker
 *
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string} severity
 * @property {string | null} subject
 * @property {number} [tid]
 * @property {string | null} location
 * @property {string} message
 * @property {string | null} advice
 *
 * @typedef {object} Quality
 * @property {string} mode
 * @property {string} effective_mode
 * @property {number | null} overhead_pct
 * @property {number} lost
 * @property {number} ungrouped_fibers
 * @property {string[]} estimated
 * @property {string[]} rough
 *
 * @typedef {object} Report
 * @property {string} type
 * @property {number} pid
 * @property {string} command
 * @property {string} runtime
 * @property {string | null} runtime_version
 * @property {string} start
 * @property {number} duration_ns
 * @property {Quality} quality
 * @property {Metrics} totals
 * @property {Group[]} groups
 * @property {number} groups_total
 * @property {Worker[]} workers
 * @property {Finding[]} findings
 */

/** How a worker's time divides. `name` is also a class and a colour in page.css. */
export const WORKER_PARTS = [
  { name: "fibers", label: "fibers", metric: "cpu_ns" },
  { name: "gaps", label: "gaps", metric: "offcpu_ns" },
  { name: "scheduler", label: "sched", metric: "scheduler_ns" },
  { name: "idle", label: "idle", metric: "idle_ns" },
];

/**
 * Null unless both were measured.
 * @type {(value: number | null, divisor: number | null) => number | null}
 */
export const ratio = (value, divisor) => (value === null || !divisor ? null : value / divisor);

/**
 * Whether a figure made of these metrics has bounds that reach further than a tenth of it.
 * @type {(row: Metrics, ...metrics: string[]) => boolean}
 */
export const isUncertain = (row, ...metrics) =>
  Math.hypot(
    ...metrics.map((metric) => {
      const [low, high] = row.bounds[metric] ?? [0, 0];
      return ratio((high - low) / 2, row[metric]) ?? 0;
    }),
  ) > 0.1;

/**
 * When its period ended, in seconds since 1970.
 * @param {Report} report
 */
export const endOf = (report) => Date.parse(report.start) / 1e3 + report.duration_ns / 1e9;
