// A flame graph, for the page that `profile` writes and the one that `serve` shows.
// Names come from the profiled program, so they reach the page only as text nodes.

/**
 * @typedef {object} Profile as profile_html.c writes it
 * @property {string} title
 * @property {string} summary
 * @property {string[]} notes
 * @property {boolean} isEstimate
 * @property {boolean} isWaiting
 * @property {[text: string, kind: string][]} names
 * @property {number[]} nodes
 *
 * @typedef {{ text: string, kind: string, matches: boolean, hue?: number }} Name
 *
 * @typedef {object} Call
 * @property {Call | null} parent
 * @property {Name} name
 * @property {number} depth
 * @property {number} selfNs
 * @property {number} totalNs
 * @property {number} samples
 * @property {Call[]} children
 */

const ROW_PX = 20;
const NARROWEST_PX = 1;
const NARROWEST_LABEL_PX = 28;
const CHARACTER_PX = 7.3;
// As in "net/", "std::", "http." and "(*Server).".
const QUALIFIER = /^([\w.-]+\/(?=\w)|\w+::|[a-z]\w*\.(?!so\b)(?=[A-Za-z(])|\(\*?\w+\)\.)/;

/**
 * Strings among the children become text nodes.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(string | Node)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/** @type {(parent: Call | null, name: Name, selfNs?: number, samples?: number) => Call} */
function addNode(parent, name, selfNs = 0, samples = 0) {
  const depth = parent ? parent.depth + 1 : 0;
  const node = { parent, name, depth, selfNs, totalNs: selfNs, samples, children: [] };
  parent?.children.push(node);
  return node;
}

/**
 * The nodes come four numbers at a time, each before its callees.
 * @type {(nodes: number[], names: Name[]) => Call}
 */
function buildTree(nodes, names) {
  const all = [addNode(null, { text: "all", kind: "group", matches: false })];
  const path = [all[0]];
  for (let i = 0; i < nodes.length; i += 4) {
    const [depth, name, selfNs, samples] = nodes.slice(i, i + 4);
    path[depth + 1] = addNode(path[depth], names[name], selfNs, samples);
    all.push(path[depth + 1]);
  }
  for (const { parent, totalNs, samples } of [...all].reverse()) {
    if (!parent) continue;
    parent.totalNs += totalNs;
    parent.samples += samples;
  }
  all[0].children.sort((a, b) => b.totalNs - a.totalNs);
  return all[0];
}

/**
 * The same calls, with no regard to the group that made them.
 * @type {(tree: Call) => Call}
 */
function mergeGroups(tree) {
  const merged = { ...tree, children: [] };
  /** @type {[Call, Call[]][]} */
  let pairs = [[merged, tree.children]];
  while (pairs.length > 0) {
    /** @type {typeof pairs} */
    const next = [];
    for (const [into, sources] of pairs) {
      /** @type {Map<Name, Call[]>} */
      const byName = new Map();
      for (const child of sources.flatMap((source) => source.children)) {
        if (!byName.has(child.name)) byName.set(child.name, []);
        byName.get(child.name)?.push(child);
      }
      for (const [name, alike] of byName) {
        /** @param {"selfNs" | "totalNs" | "samples"} key */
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

/** @type {(ns: number, isEstimate: boolean) => string} */
function duration(ns, isEstimate) {
  const units = Object.entries({ s: 1e9, ms: 1e6, µs: 1e3 });
  const [unit, size] = units.find(([, least]) => ns >= least) ?? ["ns", 1];
  const value = ns / size;
  const mark = isEstimate && ns > 0 ? "~" : "";
  return `${mark}${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${unit}`;
}

/** @type {(ns: number, wholeNs: number) => string} */
function percent(ns, wholeNs) {
  const share = (100 * ns) / (wholeNs || 1);
  return share > 0 && share < 0.1 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/**
 * A function keeps its colour wherever it appears: warm for running, cool for waiting.
 * @type {(text: string, isWaiting: boolean) => number}
 */
function hue(text, isWaiting) {
  let hash = 0;
  for (const character of text) hash = (hash * 31 + (character.codePointAt(0) ?? 0)) % 9973;
  return (isWaiting ? 185 : 8) + (hash % 42);
}

/**
 * A name that does not fit loses its packages and namespaces first: its end says the most.
 * @type {(text: string, widthPx: number) => string}
 */
function label(text, widthPx) {
  if (widthPx < NARROWEST_LABEL_PX) return "";
  while (text.length * CHARACTER_PX > widthPx - 4) {
    const qualifier = QUALIFIER.exec(text);
    if (!qualifier) break;
    text = text.slice(qualifier[0].length);
  }
  return text;
}

/**
 * A match within a match is counted once.
 * @type {(tree: Call) => number}
 */
function matchedNs(tree) {
  const pending = [tree];
  let ns = 0;
  for (let node; (node = pending.pop());) {
    if (node.name.matches) ns += node.totalNs;
    else node.children.forEach((child) => pending.push(child));
  }
  return ns;
}

export class FlameGraph {
  /** @type {WeakMap<object, Call>} */
  #nodeOf = new WeakMap();
  #removal = new AbortController();
  #group = element("select", { id: "group", ariaLabel: "Group" });
  #query = element("input", {
    id: "search",
    type: "search",
    ariaLabel: "Search",
    spellcheck: false,
    placeholder: "Search by text or regular expression  ( / )",
  });
  #reset = element("button", { id: "reset", type: "button" }, "Reset zoom");
  #matched = element("output", { id: "matched" });
  #graph = element("div", { id: "graph" });
  #tooltip = element("div", { id: "tooltip", role: "tooltip", hidden: true });

  /**
   * Fills the container.
   * @param {Element} container
   * @param {Profile} profile
   */
  constructor(container, profile) {
    const hint = "Click a frame to zoom in, Esc to zoom out. Callers are above their callees.";
    const controls = [this.#group, this.#query, this.#reset, this.#matched];

    this.container = container;
    this.profile = profile;
    /** @type {Name[]} */
    this.names = profile.names.map(([text, kind]) => ({ text, kind, matches: false }));
    this.root = buildTree(profile.nodes, this.names);
    this.base = this.root; // what the group filter chose
    this.zoomed = this.root;
    container.replaceChildren(
      element("p", { id: "summary" }, profile.summary),
      element("ul", { id: "notes" }, ...profile.notes.map((note) => element("li", {}, note))),
      element("nav", {}, ...controls, element("span", { id: "hint" }, hint)),
      this.#graph,
      this.#tooltip,
    );
    this.#offerGroups();
    this.#listen();
    this.#draw();
  }

  remove() {
    this.#removal.abort();
    this.container.replaceChildren();
  }

  /** @type {(node: Call, leftPx: number, widthPx: number) => HTMLElement} */
  #frame(node, leftPx, widthPx) {
    const { name } = node;
    const box = element("div", { className: `frame ${name.kind}` }, label(name.text, widthPx));
    name.hue ??= hue(name.text, this.profile.isWaiting);
    box.classList.toggle("caller", node.depth < this.zoomed.depth);
    box.classList.toggle("match", name.matches);
    box.style.left = `${leftPx}px`;
    box.style.width = `${widthPx}px`;
    box.style.top = `${(node.depth - this.base.depth) * ROW_PX}px`;
    box.style.setProperty("--hue", String(name.hue));
    this.#nodeOf.set(box, node);
    return box;
  }

  #drawFrames() {
    const boxes = document.createDocumentFragment();
    const widthPx = this.#graph.clientWidth;
    const pxPerNs = widthPx / this.zoomed.totalNs;
    const pending = [{ node: this.zoomed, leftPx: 0 }];
    let deepest = this.zoomed.depth;

    for (let node = this.zoomed; node !== this.base && node.parent; node = node.parent) {
      boxes.append(this.#frame(node.parent, 0, widthPx));
    }
    for (let next; (next = pending.pop());) {
      let { node, leftPx } = next;
      boxes.append(this.#frame(node, leftPx, node.totalNs * pxPerNs));
      deepest = Math.max(deepest, node.depth);
      for (const child of node.children) {
        if (child.totalNs * pxPerNs >= NARROWEST_PX) pending.push({ node: child, leftPx });
        leftPx += child.totalNs * pxPerNs;
      }
    }
    this.#graph.style.height = `${(deepest - this.base.depth + 1) * ROW_PX}px`;
    this.#graph.replaceChildren(boxes);
  }

  #draw() {
    const isSearching = this.#query.value !== "";
    const ns = isSearching ? matchedNs(this.zoomed) : 0;
    const share = percent(ns, this.zoomed.totalNs);

    if (this.zoomed.totalNs > 0) this.#drawFrames();
    else this.#graph.replaceChildren(element("p", {}, "No samples."));
    this.#graph.classList.toggle("searching", isSearching);
    this.#matched.textContent = isSearching
      ? `${duration(ns, this.profile.isEstimate)} matched, ${share} of this view`
      : "";
    this.#reset.disabled = this.zoomed === this.base;
    this.#tooltip.hidden = true;
  }

  /** @param {Call | undefined} node */
  #zoom(node) {
    if (!node) return;
    this.zoomed = node;
    this.#draw();
  }

  // Many names are full of brackets and stars, so the query also counts as plain text.
  #search() {
    const query = this.#query.value;
    const plain = query.toLowerCase();
    let pattern = null;
    try {
      pattern = new RegExp(query, "i");
    } catch {
      // Not a regular expression, or not yet.
    }
    for (const name of this.names) {
      name.matches =
        query !== "" && (name.text.toLowerCase().includes(plain) || !!pattern?.test(name.text));
    }
    this.#draw();
  }

  /** @param {MouseEvent} event */
  #showTooltip(event) {
    const tooltip = this.#tooltip;
    const node = this.#nodeOf.get(event.target ?? this);
    tooltip.hidden = !node;
    if (!node) return;

    /** @param {number} ns */
    const time = (ns) =>
      `${duration(ns, this.profile.isEstimate)} (${percent(ns, this.root.totalNs)} of all)`;
    const lines = [
      node.name.text + (node.name.kind === "kernel" ? " [kernel]" : ""),
      `Total ${time(node.totalNs)}`,
      ...(node.name.kind === "group" ? [] : [`Self ${time(node.selfNs)}`]),
      `${node.samples.toLocaleString("en")} sample${node.samples === 1 ? "" : "s"}`,
    ];
    tooltip.replaceChildren(...lines.map((line) => element("div", {}, line)));

    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const below = event.clientY + 18;
    const top = below + height > innerHeight ? event.clientY - height - 8 : below;
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - width - 20))}px`;
    tooltip.style.top = `${top}px`;
  }

  #offerGroups() {
    const { root } = this;
    const select = this.#group;
    select.add(new Option("All groups", "apart"));
    select.add(new Option("All groups, merged", "merged"));
    root.children.forEach((group, index) => {
      const text = `${percent(group.totalNs, root.totalNs)} ${group.name.text}`;
      select.add(new Option(text, String(index)));
    });
    select.addEventListener("change", () => {
      const group = root.children[Number(select.value)];
      this.base = select.value === "merged" ? mergeGroups(root) : (group ?? root);
      this.#zoom(this.base);
    });
  }

  /** @param {KeyboardEvent} event */
  #obey(event) {
    if (event.target instanceof HTMLInputElement) return;
    if (event.key === "Escape") this.#zoom(this.base);
    if (event.key === "/") {
      event.preventDefault();
      this.#query.focus();
    }
  }

  #listen() {
    const graph = this.#graph;
    const { signal } = this.#removal;
    graph.addEventListener("click", ({ target }) => this.#zoom(this.#nodeOf.get(target ?? this)));
    graph.addEventListener("mousemove", (event) => this.#showTooltip(event));
    graph.addEventListener("mouseleave", () => (this.#tooltip.hidden = true));
    this.#reset.addEventListener("click", () => this.#zoom(this.base));
    this.#query.addEventListener("input", () => this.#search());
    addEventListener("resize", () => this.#draw(), { signal });
    addEventListener("keydown", (event) => this.#obey(event), { signal });
  }
}
