// The photo with its boxes, the answer, and the cited paths as a graph.

const byId = (id) => document.getElementById(id);
const spoken = (concept) => concept.replaceAll("_", " ");
const percent = (share) => (share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);

// Each element that stands for something in the photo, with that thing's concepts.
let marks = [];

function light(concept) {
  for (const [element, concepts] of marks) element.classList.toggle("lit", concepts.includes(concept));
  for (const node of document.querySelectorAll(".node")) {
    node.classList.toggle("lit", node.dataset.concept === concept);
  }
}

function showPhoto(photo, objects, cited = new Set()) {
  byId("picture").hidden = !photo && !objects.length;
  byId("frame").hidden = !photo;
  if (photo) byId("photo").src = photo.preview;
  byId("boxes").replaceChildren();
  byId("tags").replaceChildren();
  byId("frame").classList.remove("lit");
  const boxed = new Set();
  const unboxed = [];
  marks = [];
  for (const { label, score, box, concepts = [] } of objects) {
    const isCited = concepts.some((concept) => cited.has(concept));
    if (!isCited && score !== null && score < 0.5) continue;
    const element = box ? html("div", { class: "box" }, html("span", {}, label)) : html("li", {}, label);
    if (box) {
      const [left, top, right, bottom] = box.map((at, n) => (100 * at) / (n % 2 ? photo.height : photo.width));
      const sides = { left, top, width: right - left, height: bottom - top };
      for (const [side, share] of Object.entries(sides)) element.style[side] = `${share}%`;
      concepts.forEach((concept) => boxed.add(concept));
    } else {
      unboxed.push(...concepts);
    }
    element.classList.toggle("cited", isCited);
    element.addEventListener("pointerenter", () => light(concepts[0]));
    element.addEventListener("pointerleave", () => light(null));
    byId(box ? "boxes" : "tags").append(element);
    marks.push([element, concepts]);
  }
  // A tag has no box: it is said of the whole photo.
  marks.push([byId("frame"), unboxed.filter((concept) => !boxed.has(concept))]);
}

function clearAnswer() {
  shown = null;
  byId("verdict").hidden = true;
  byId("note").textContent = "";
  byId("graph").classList.add("absent");
  byId("facts").replaceChildren();
}

let shown = null;

function showAnswer(result, photo) {
  clearAnswer();
  shown = result;
  showPhoto(photo, result.objects, new Set(result.paths.flatMap((path) => path.concepts)));
  byId("verdict").hidden = false;
  byId("answer").textContent = result.answer ?? "I don't know";
  byId("confidence").textContent = result.answer === null ? "" : `confidence ${percent(result.confidence)}`;
  const others = result.runners_up.map((guess) => `${guess.answer} (${percent(guess.confidence)})`);
  const notes = others.length ? [`Or: ${others.join(", ")}.`] : [];
  if (result.answer === null) notes.push("No fact bears on this question.");
  else if (!result.paths.length) notes.push("The model learnt this; no fact of the graph says so.");
  byId("note").textContent = notes.join(" ");
  for (const path of result.paths) {
    const origins = path.edges.filter((edge) => edge.file).map((e) => [e.file, e.source].filter(Boolean).join(": "));
    const credits = [...new Set(origins)].flatMap((origin) => [" ", html("cite", {}, `[${origin}]`)]);
    byId("facts").append(html("li", {}, path.text, ...credits));
  }
  drawGraph();
}

const NODE_HEIGHT = 30;
const ROW_HEIGHT = 54;
const LETTER_WIDTH = 7.4;

// Question entities, middle concepts and what is seen each have a column. Rows follow the paths.
function places(paths) {
  const depths = new Map();
  for (const { concepts } of paths) {
    concepts.forEach((concept, n) => {
      const depth = concepts.length - 1 - n;
      depths.set(concept, Math.min(depth, depths.get(concept) ?? depth));
    });
  }
  const columns = [0, 1, 2]
    .map((depth) => [...depths.keys()].filter((concept) => depths.get(concept) === depth))
    .filter((column) => column.length);
  const width = byId("result").clientWidth;
  const height = ROW_HEIGHT * Math.max(...columns.map((column) => column.length));
  const room = width / (1.65 * columns.length - 0.65);
  const found = new Map();
  columns.forEach((column, n) => {
    column.forEach((concept, row) => {
      const fits = Math.floor((room - 18) / LETTER_WIDTH);
      const name = spoken(concept);
      const text = name.length > fits ? `${name.slice(0, fits - 1)}…` : name;
      const half = (text.length * LETTER_WIDTH + 14) / 2;
      const x = n === 0 ? half + 2 : n === columns.length - 1 ? width - half - 2 : width / 2;
      found.set(concept, { x, y: (height * (row + 0.5)) / column.length, half, text, column: n });
    });
  });
  return { found, width, height };
}

function drawnEdge(from, to, labels) {
  const way = from.column === to.column ? 0 : Math.sign(to.column - from.column);
  const x1 = from.x + (way || 1) * from.half;
  const x2 = to.x - (way || -1) * (to.half + 8);
  const middle = way ? (x1 + x2) / 2 : Math.max(x1, x2) + 50;
  const curve = `M${x1},${from.y} C${middle},${from.y} ${middle},${to.y} ${x2},${to.y}`;
  const tip = x2 + (way || -1) * 8;
  return [
    svg("path", { class: "edge", d: curve }),
    svg("path", { class: "arrow", d: `M${x2},${to.y - 4} L${tip},${to.y} L${x2},${to.y + 4}` }),
    svg("text", { class: "relation", x: (x1 + x2 + 6 * middle) / 8, y: (from.y + to.y) / 2 - 8 }, labels.join(", ")),
  ];
}

function drawnNode(concept, { x, y, half, text }) {
  const isSeen = shown.image_entities.includes(concept);
  const node = svg(
    "g",
    { class: "node", tabindex: 0, role: "img", "aria-label": spoken(concept) + (isSeen ? ", in the photo" : "") },
    svg("title", {}, spoken(concept)),
    svg("rect", { x: x - half, y: y - NODE_HEIGHT / 2, width: 2 * half, height: NODE_HEIGHT, rx: 8 }),
    svg("text", { x, y }, text),
  );
  node.dataset.concept = concept;
  node.classList.toggle("seen", isSeen);
  node.classList.toggle("answer", spoken(concept) === shown.answer);
  for (const event of ["pointerenter", "focus"]) node.addEventListener(event, () => light(concept));
  for (const event of ["pointerleave", "blur"]) {
    node.addEventListener(event, () => light(document.activeElement.dataset?.concept ?? null));
  }
  return node;
}

function drawGraph() {
  if (!shown?.paths.length) return;
  const { found, width, height } = places(shown.paths);
  const pairs = Map.groupBy(shown.paths.flatMap((path) => path.edges), (e) => `${e.head} ${e.tail}`);
  const edges = [...pairs.values()].flatMap((same) => {
    const labels = new Set(same.map((edge) => edge.wording ?? edge.relation));
    return drawnEdge(found.get(same[0].head), found.get(same[0].tail), [...labels]);
  });
  const isLabel = (element) => element.matches("text");
  const graph = byId("graph");
  graph.setAttribute("viewBox", `0 0 ${width} ${height}`);
  graph.replaceChildren(
    ...edges.filter((element) => !isLabel(element)),
    ...edges.filter(isLabel),
    ...[...found].map(([concept, place]) => drawnNode(concept, place)),
  );
  graph.classList.remove("absent");
}

// A phone's keyboard and address bar change only the height, and drawing again would lose the focus.
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) drawGraph();
  drawnWidth = innerWidth;
});
