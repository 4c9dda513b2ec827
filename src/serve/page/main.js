// The page: it follows the reports on /ws, and shows those of the chosen target.
// Names come from the profiled programs, so they reach the page only as text nodes.

import { drawBars } from "./bars.js";
import { hasCharts, WorkerCharts, WORKERS_CHARTED } from "./charts.js";
import { duration, percent, printable } from "./figures.js";
import { drawFindings } from "./findings.js";
import { element } from "./flame_graph.js";
import { GroupTable } from "./groups.js";
import { Recorder } from "./recorder.js";
import { Target } from "./target.js";

/** @import { Report } from "./report.js" */

const RETRY_MS = 2000;
const SILENCE_LEAST_MS = 5000;

/** @type {<Kind extends HTMLElement>(selector: string, kind: new () => Kind) => Kind} */
function typed(selector, kind) {
  const found = document.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @param {string} selector */
const part = (selector) => typed(selector, HTMLElement);

const chooser = typed("#target", HTMLSelectElement);
const charts = new WorkerCharts(part("#time-chart"), part("#worker-chart"));
const table = new GroupTable(
  part("#groups"),
  typed("#filter", HTMLInputElement),
  part("#group-count"),
);
const recorder = new Recorder(
  part("#flame"),
  part("#recording"),
  typed("#record", HTMLButtonElement),
);

/** @type {Map<number, Target>} */
const targets = new Map();
/** @type {Target | undefined} */
let chosen;
let isConnected = false;
let isPaused = false;

/** @param {Target} target */
const isSilent = ({ heardAtMs, report }) =>
  performance.now() - heardAtMs > Math.max(SILENCE_LEAST_MS, (3 * report.duration_ns) / 1e6);

function drawStatus() {
  const trouble =
    (!isConnected && "Disconnected; trying again") ||
    (!chosen && "Waiting for a report") ||
    (chosen?.hasEnded && "The process has ended") ||
    (isPaused && "Paused") ||
    (chosen && isSilent(chosen) && "No new reports");
  part("#status").textContent = trouble || "Live";
  part("#status").className = trouble ? "" : "live";
  part("#empty").hidden = !isConnected || chosen !== undefined;
}

/** @param {Report} report */
function describe({ runtime, runtime_version, quality }) {
  const { mode, effective_mode, overhead_pct } = quality;
  return [
    printable(`${runtime} ${runtime_version ?? ""}`.trim()),
    mode === effective_mode ? mode : `${mode} (${effective_mode})`,
    ...(["burst", "mixed"].includes(effective_mode) ? ["sampled"] : []),
    `cost ${overhead_pct === null ? "-" : percent(overhead_pct / 100)}`,
  ].join(" · ");
}

/** @param {Report} report */
function caveatsOf({ quality: { lost, rough, ungrouped_fibers }, duration_ns }) {
  return [
    lost > 0 && `${lost} events were lost in ${duration(duration_ns)}: figures may be too low.`,
    rough.length > 0 && "Slices are so short that probes disturb them, which widens their bounds.",
    ungrouped_fibers > 0 && `The group table was full: ${ungrouped_fibers} fibers are in (other).`,
  ].flatMap((caveat) => (caveat ? [element("li", {}, caveat)] : []));
}

/** @param {Target} target */
function draw(target) {
  const { report } = target;
  const { length } = report.workers;

  part("main").hidden = false;
  document.title = `${printable(report.command)} · fiberprof`;
  part("#about").textContent = describe(report);
  part("#caveats").replaceChildren(...caveatsOf(report));
  part("#worker-count").textContent = `${length} worker${length === 1 ? "" : "s"}`;
  part("#charted").textContent = length > WORKERS_CHARTED ? `, ${WORKERS_CHARTED} busiest` : "";
  drawBars(part("#bars"), report);
  charts.draw(target.moments);
  table.draw(report);
  drawFindings(part("#findings"), target);
}

function offerTargets() {
  const options = [...targets]
    .sort(([a], [b]) => a - b)
    .map(([pid, target]) => {
      const text = `${printable(target.report.command)} (pid ${pid})`;
      return new Option(text, String(pid), false, target === chosen);
    });
  chooser.replaceChildren(...options);
  chooser.disabled = options.length === 0;
}

/** @param {Target | undefined} target */
function choose(target) {
  if (!target) return;
  chosen = target;
  recorder.clear();
  draw(target);
  offerTargets();
}

// The chosen one stays, so that its last figures can be read.
function forgetEnded() {
  const gone = [...targets].filter(
    ([, target]) => target !== chosen && (target.hasEnded || isSilent(target)),
  );
  for (const [pid] of gone) targets.delete(pid);
  if (gone.length > 0) offerTargets();
}

/** @param {Report} report */
function receive(report) {
  const known = targets.get(report.pid);
  if (report.type === "summary" && known) known.hasEnded = true;
  if (report.type !== "interval" || report.duration_ns === 0) return;

  // A pid may be used again.
  const target = known && !known.hasEnded ? known : new Target(report);
  target.add(report);
  targets.set(report.pid, target);
  if (target === chosen) {
    if (!isPaused) draw(target);
  } else if (target !== known) {
    const isAskedFor = location.hash === `#${report.pid}`;
    if (!chosen || chosen === known || isAskedFor) choose(target);
    else offerTargets();
  }
}

function connect() {
  const address = new URL("ws", location.href);
  address.protocol = address.protocol.replace("http", "ws");

  const socket = new WebSocket(address);
  socket.onopen = () => (isConnected = true);
  socket.onmessage = ({ data }) => {
    receive(JSON.parse(data));
    drawStatus();
  };
  socket.onclose = () => {
    isConnected = false;
    drawStatus();
    setTimeout(connect, RETRY_MS);
  };
}

chooser.addEventListener("change", () => {
  history.replaceState(null, "", `#${chooser.value}`);
  choose(targets.get(Number(chooser.value)));
  drawStatus();
});
part("#pause").addEventListener("click", () => {
  isPaused = !isPaused;
  part("#pause").textContent = isPaused ? "Resume" : "Pause";
  if (chosen && !isPaused) draw(chosen);
  drawStatus();
});
recorder.button.addEventListener("click", () => {
  if (chosen) recorder.record(chosen.report.pid, typed("#seconds", HTMLSelectElement).value);
});
if (!hasCharts) part("#credit").textContent = "This build has no charts, since it lacks uPlot.";
setInterval(() => {
  forgetEnded();
  drawStatus();
}, RETRY_MS);
connect();
