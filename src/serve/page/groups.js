// The table of groups, with the columns of a text report.

import { count, duration, figure, percent, printable, rate } from "./figures.js";
import { element } from "./flame_graph.js";
import { isUncertain, ratio } from "./report.js";

/**
 * @import { Group, Metrics, Report } from "./report.js"
 * @typedef {ReturnType<typeof column>} Column
 */

/**
 * @param {string} heading
 * @param {string} metric
 * @param {import("./figures.js").Format} format
 * @param {string} meaning
 * @param {"ns" | "s" | "slice"} [per]
 */
const column = (heading, metric, format, meaning, per) => ({
  heading,
  metric,
  format,
  meaning,
  per,
});

const COLUMNS = [
  column("fibers", "fibers", count, "Fibers that lived in the interval"),
  column("run", "run_ns", percent, "Time in slices, as a share of one core", "ns"),
  column("on CPU", "cpu_ns", percent, "The part of it on a CPU, as a share of one core", "ns"),
  column("blocked", "blocked_ns", duration, "Gaps: the worker slept in the kernel"),
  column("preempted", "preempted_ns", duration, "Gaps: the worker waited for a CPU"),
  column("throttled", "throttled_ns", duration, "Gaps: the CPU quota was used up"),
  column("slices/s", "slices", rate, "Stays on a worker, per second", "s"),
  column("slice p99", "slice_p99_ns", duration, "The 99th percentile of their length"),
  column("queued", "queued_ns", duration, "The mean wait for a worker", "slice"),
  column("steals/s", "steals", rate, "Fibers taken from another worker's queue, per second", "s"),
];
const GAPS = ["blocked_ns", "preempted_ns", "throttled_ns"];
const BY_NAME = -1;

/** @type {(column: Column, row: Metrics, report: Report) => number | null} */
function valueOf({ metric, per }, row, report) {
  const divisors = { ns: report.duration_ns, s: report.duration_ns / 1e9, slice: row.slices };
  return ratio(row[metric], per ? divisors[per] : 1);
}

/** @type {(label: HTMLElement, row: Metrics, report: Report) => HTMLElement} */
function lineOf(label, row, report) {
  // As in text: gaps of a tenth of the row's run time, and a hundredth of the period.
  const notableNs = Math.max((row.run_ns ?? 0) / 10, report.duration_ns / 100);
  const cells = COLUMNS.map((each) => {
    const value = valueOf(each, row, report);
    const inputs = each.per === "slice" ? [each.metric, "slices"] : [each.metric];
    const isNotable = GAPS.includes(each.metric) && (value ?? 0) >= notableNs;
    const className = isNotable ? "notable" : value ? "" : "faint";
    return element("td", { className }, figure(value, each.format, isUncertain(row, ...inputs)));
  });
  return element("tr", {}, label, ...cells);
}

export class GroupTable {
  #sort = COLUMNS.findIndex(({ metric }) => metric === "run_ns");
  #isReversed = false;
  #body = element("tbody");
  #foot = element("tfoot");
  /** @type {Report | undefined} */
  #report;

  /**
   * @param {Element} table
   * @param {HTMLInputElement} filter
   * @param {Element} caption
   */
  constructor(table, filter, caption) {
    this.filter = filter;
    this.caption = caption;
    this.headings = [{ heading: "group", meaning: "All fibers of one name" }, ...COLUMNS].map(
      ({ heading, meaning }, index) => {
        const onclick = () => this.#sortBy(index - 1);
        return element("th", { title: meaning }, element("button", { onclick }, heading));
      },
    );
    table.append(element("thead", {}, element("tr", {}, ...this.headings)), this.#body, this.#foot);
    filter.addEventListener("input", () => this.draw(this.#report));
  }

  /** @param {number} index */
  #sortBy(index) {
    this.#isReversed = index === this.#sort && !this.#isReversed;
    this.#sort = index;
    this.draw(this.#report);
  }

  /**
   * The greatest first, or names in rising order. What is unknown comes last either way.
   * @type {(a: Group, b: Group, report: Report) => number}
   */
  #compare(a, b, report) {
    const direction = this.#isReversed ? -1 : 1;
    const byName = printable(a.name).localeCompare(printable(b.name));
    if (this.#sort === BY_NAME) return direction * byName;

    const [left, right] = [a, b].map((row) => valueOf(COLUMNS[this.#sort], row, report));
    if (left === right) return byName;
    return left === null ? 1 : right === null ? -1 : direction * (right - left);
  }

  /** @param {Report | undefined} report */
  draw(report) {
    if (!report) return;
    const query = this.filter.value.toLowerCase();
    const groups = report.groups
      .filter(({ name }) => printable(name).toLowerCase().includes(query))
      .sort((a, b) => this.#compare(a, b, report));
    const isAll = groups.length === report.groups_total;
    const order = (this.#sort === BY_NAME) === this.#isReversed ? "descending" : "ascending";
    /** @param {Group} group */
    const nameOf = (group) => element("td", { className: "name" }, printable(group.name));

    this.#report = report;
    this.headings.forEach((heading, i) => (heading.ariaSort = i - 1 === this.#sort ? order : null));
    this.caption.textContent =
      `${isAll ? "" : `${groups.length} of `}${report.groups_total}` +
      ` in the last ${duration(report.duration_ns)}`;
    this.#body.replaceChildren(...groups.map((group) => lineOf(nameOf(group), group, report)));
    this.#foot.replaceChildren(
      lineOf(element("td", {}, isAll ? "total" : "total of all groups"), report.totals, report),
    );
  }
}
