"use strict";

// Names come from the profiled program, so they reach the page only as text nodes.

const ROW_PX = 20;
const NARROWEST_PX = 1;
const NARROWEST_LABEL_PX = 28;
const CHARACTER_PX = 7.3;
// As in "net/", "std::", "http." and "(*Server).".
const QUALIFIER = /^([\w.-]+\/(?=\w)|\w+::|[a-z]\w*\.(?!so\b)(?=[A-Za-z(])|\(\*?\w+\)\.)/;

const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId("data").textContent);
const names = profile.names.map(([text, kind]) => ({ text, kind, matches: false }));
const graph = byId("graph");
const tooltip = byId("tooltip");
const nodeOf = new WeakMap();

function element(tag, text) {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

function addNode(parent, name, selfNs = 0, samples = 0) {
  const depth = parent ? parent.depth + 1 : 0;
  const node = { parent, name, depth, selfNs, totalNs: selfNs, samples, children: [] };
  parent?.children.push(node);
  return node;
}

// The nodes come four numbers at a time, each before its callees.
function buildTree() {
  const all = [addNode(null, { text: "all", kind: "group" })];
  const path = [all[0]];
  for (let i = 0; i < profile.nodes.length; i += 4) {
    const [depth, name, selfNs, samples] = profile.nodes.slice(i, i + 4);
    path[depth + 1] = addNode(path[depth], names[name], selfNs, samples);
    all.push(path[depth + 1]);
  }
  for (const node of all.slice(1).reverse()) {
    node.parent.totalNs += node.totalNs;
    node.parent.samples += node.samples;
  }
  all[0].children.sort((a, b) => b.totalNs - a.totalNs);
  return all[0];
}

// The same calls, with no regard to the group that made them.
function mergeGroups(tree) {
  const merged = { ...tree, children: [] };
  let pairs = [[merged, tree.children]];
  while (pairs.length > 0) {
    const next = [];
    for (const [into, sources] of pairs) {
      const byName = new Map();
      for (const child of sources.flatMap((source) => source.children)) {
        if (!byName.has(child.name)) byName.set(child.name, []);
        byName.get(child.name).push(child);
      }
      for (const [name, alike] of byName) {
        const sum = (key) => alike.reduce((total, node) => total + node[key], 0);
        const node = addNode(into, name, sum("selfNs"), sum("samples"));
        node.totalNs = sum("totalNs");
        next.push([node, alike]);
      }
      into.children.sort((a, b) => (a.name.text < b.name.text ? -1 : 1));
    }
    pairs = next;
  }
  return merged;
}

const root = buildTree();
let base = root; // what the group filter chose
let zoomed = root;

function duration(ns) {
  const units = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]];
  const [size, unit] = units.find(([least]) => ns >= least) ?? [1, "ns"];
  const value = ns / size;
  const mark = profile.isEstimate && ns > 0 ? "~" : "";
  return `${mark}${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${unit}`;
}

function percent(ns, wholeNs) {
  const share = (100 * ns) / (wholeNs || 1);
  return share > 0 && share < 0.1 ? "<0.1%" : `${share.toFixed(1)}%`;
}

// A function keeps its colour wherever it appears: warm for running, cool for waiting.
function hue(text) {
  let hash = 0;
  for (const character of text) hash = (hash * 31 + character.codePointAt(0)) % 9973;
  return (profile.isWaiting ? 185 : 8) + (hash % 42);
}

// A name that does not fit loses its packages and namespaces first: its end says the most.
function label(text, widthPx) {
  if (widthPx < NARROWEST_LABEL_PX) return "";
  while (text.length * CHARACTER_PX > widthPx - 4) {
    const qualifier = QUALIFIER.exec(text);
    if (!qualifier) break;
    text = text.slice(qualifier[0].length);
  }
  return text;
}

function frame(node, leftPx, widthPx) {
  const box = element("div", label(node.name.text, widthPx));
  box.className = `frame ${node.name.kind}`;
  box.classList.toggle("caller", node.depth < zoomed.depth);
  box.classList.toggle("match", node.name.matches === true);
  box.style.left = `${leftPx}px`;
  box.style.width = `${widthPx}px`;
  box.style.top = `${(node.depth - base.depth) * ROW_PX}px`;
  box.style.setProperty("--hue", (node.name.hue ??= hue(node.name.text)));
  nodeOf.set(box, node);
  return box;
}

// A match within a match is counted once.
function matchedNs() {
  let ns = 0;
  for (const pending = [zoomed]; pending.length > 0; ) {
    const node = pending.pop();
    if (node.name.matches) ns += node.totalNs;
    else node.children.forEach((child) => pending.push(child));
  }
  return ns;
}

function drawFrames() {
  const boxes = document.createDocumentFragment();
  const widthPx = graph.clientWidth;
  const pxPerNs = widthPx / zoomed.totalNs;
  let deepest = zoomed.depth;

  for (let node = zoomed; node !== base; node = node.parent) {
    boxes.append(frame(node.parent, 0, widthPx));
  }
  for (const pending = [[zoomed, 0]]; pending.length > 0; ) {
    let [node, leftPx] = pending.pop();
    boxes.append(frame(node, leftPx, node.totalNs * pxPerNs));
    deepest = Math.max(deepest, node.depth);
    for (const child of node.children) {
      if (child.totalNs * pxPerNs >= NARROWEST_PX) pending.push([child, leftPx]);
      leftPx += child.totalNs * pxPerNs;
    }
  }
  graph.style.height = `${(deepest - base.depth + 1) * ROW_PX}px`;
  graph.replaceChildren(boxes);
}

function draw() {
  const isSearching = byId("search").value !== "";
  const ns = isSearching ? matchedNs() : 0;

  if (zoomed.totalNs > 0) drawFrames();
  else graph.replaceChildren(element("p", "No samples."));
  graph.classList.toggle("searching", isSearching);
  byId("matched").textContent = isSearching
    ? `${duration(ns)} matched, ${percent(ns, zoomed.totalNs)} of this view`
    : "";
  byId("reset").disabled = zoomed === base;
  tooltip.hidden = true;
}

function zoom(node) {
  zoomed = node;
  draw();
}

// Many names are full of brackets and stars, so the query also counts as plain text.
function search() {
  const query = byId("search").value;
  const plain = query.toLowerCase();
  let pattern = null;
  try {
    pattern = new RegExp(query, "i");
  } catch {
    // Not a regular expression, or not yet.
  }
  for (const name of names) {
    name.matches =
      query !== "" && (name.text.toLowerCase().includes(plain) || !!pattern?.test(name.text));
  }
  draw();
}

function showTooltip(event) {
  const node = nodeOf.get(event.target);
  tooltip.hidden = !node;
  if (!node) return;

  const time = (ns) => `${duration(ns)} (${percent(ns, root.totalNs)} of all)`;
  const lines = [
    node.name.text + (node.name.kind === "kernel" ? " [kernel]" : ""),
    `Total ${time(node.totalNs)}`,
    ...(node.name.kind === "group" ? [] : [`Self ${time(node.selfNs)}`]),
    `${node.samples.toLocaleString("en")} sample${node.samples === 1 ? "" : "s"}`,
  ];
  tooltip.replaceChildren(...lines.map((line) => element("div", line)));

  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const below = event.clientY + 18;
  const top = below + height > innerHeight ? event.clientY - height - 8 : below;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - width - 20))}px`;
  tooltip.style.top = `${top}px`;
}

function offerGroups() {
  const select = byId("group");
  select.add(new Option("All groups", "apart"));
  select.add(new Option("All groups, merged", "merged"));
  root.children.forEach((group, index) => {
    select.add(new Option(`${percent(group.totalNs, root.totalNs)} ${group.name.text}`, index));
  });
  select.addEventListener("change", () => {
    base = select.value === "merged" ? mergeGroups(root) : (root.children[select.value] ?? root);
    zoom(base);
  });
}

document.title = byId("title").textContent = profile.title;
byId("summary").textContent = profile.summary;
byId("notes").append(...profile.notes.map((note) => element("li", note)));
offerGroups();

graph.addEventListener("click", ({ target }) => nodeOf.has(target) && zoom(nodeOf.get(target)));
graph.addEventListener("mousemove", showTooltip);
graph.addEventListener("mouseleave", () => (tooltip.hidden = true));
byId("reset").addEventListener("click", () => zoom(base));
byId("search").addEventListener("input", search);
addEventListener("resize", draw);
addEventListener("keydown", (event) => {
  if (event.target === byId("search")) return;
  if (event.key === "Escape") zoom(base);
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  }
});
search();
