// A bar for each worker, as in top.

import { figure, percent, printable } from "./figures.js";
import { element } from "./flame_graph.js";
import { isUncertain, ratio, WORKER_PARTS } from "./report.js";

/** @import { Report, Worker } from "./report.js" */

/** @type {(worker: Worker, report: Report) => HTMLElement[]} */
function cellsOf(worker, report) {
  const bar = element("div", { className: "bar" });
  const figures = WORKER_PARTS.map(({ name, metric }) => {
    const share = ratio(worker[metric], report.duration_ns);
    const part = bar.appendChild(element("div", { className: name }));
    const text = figure(share, percent, isUncertain(worker, metric));
    part.style.width = `${100 * (share ?? 0)}%`;
    return element("span", { className: share ? "" : "faint" }, text);
  });
  return [element("span", { title: printable(worker.name) }, String(worker.tid)), bar, ...figures];
}

/** @type {(container: Element, report: Report) => void} */
export function drawBars(container, report) {
  const workers = [...report.workers].sort((a, b) => a.tid - b.tid);
  container.replaceChildren(
    element("span", { className: "faint" }, "worker"),
    element("span"),
    ...WORKER_PARTS.map(({ name, label }) => element("span", { className: `key ${name}` }, label)),
    ...workers.flatMap((worker) => cellsOf(worker, report)),
  );
}
