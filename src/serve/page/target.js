// What the page remembers of one process.

import { endOf, isUncertain, ratio, WORKER_PARTS } from "./report.js";

/**
 * @import { Finding, Report, Worker } from "./report.js"
 * @typedef {{ value: number | null, isEstimate: boolean }} Reading
 * @typedef {{ at: number, parts: Reading[], workers: Map<number, Reading> }} Moment
 */

const MOMENTS_MAX = 300;
const FINDINGS_KEPT_S = 60;

/** @type {(report: Report) => Moment} */
function momentOf(report) {
  /** @type {(worker: Worker, metric: string) => Reading} */
  const reading = (worker, metric) => ({
    value: ratio(worker[metric], report.duration_ns),
    isEstimate: isUncertain(worker, metric),
  });
  /**
   * An estimate that is too loose to show counts as the middle of its bounds.
   * @type {(metric: string) => Reading}
   */
  const sum = (metric) => {
    const isEstimate = report.quality.estimated.includes(metric);
    const parts = report.workers.map((worker) => {
      const [low, high] = worker.bounds[metric] ?? [0, 0];
      return worker[metric] ?? (isEstimate ? (low + high) / 2 : NaN);
    });
    const ns = parts.reduce((total, part) => total + part, 0);
    return { value: Number.isNaN(ns) ? null : ratio(ns, report.duration_ns), isEstimate };
  };

  return {
    at: endOf(report),
    parts: WORKER_PARTS.map(({ metric }) => sum(metric)),
    workers: new Map(report.workers.map((worker) => [worker.tid, reading(worker, "run_ns")])),
  };
}

export class Target {
  /** @type {Moment[]} */
  moments = [];
  /** @type {Map<string, { finding: Finding, at: number }>} */
  findings = new Map();
  hasEnded = false;
  heardAtMs = 0;

  /** @param {Report} report */
  constructor(report) {
    this.report = report;
  }

  /** @param {Report} report of an interval */
  add(report) {
    const at = endOf(report);

    this.report = report;
    this.heardAtMs = performance.now();
    this.moments = [...this.moments.slice(1 - MOMENTS_MAX), momentOf(report)];
    for (const finding of report.findings) {
      const key = JSON.stringify([finding.kind, finding.subject, finding.tid]);
      this.findings.set(key, { finding, at });
    }
    for (const [key, seen] of this.findings) {
      if (at - seen.at > FINDINGS_KEPT_S) this.findings.delete(key);
    }
  }
}
