// The photo with its boxes, the answer, and the cited paths as a graph.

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
  const listed = new Set();
  marks = [];
  for (const { label, score, box, concepts = [] } of objects) {
    const isCited = concepts.some((concept) => cited.has(concept));
    if (!isCited && score !== null && score < 0.5) continue;
    const isBoxed = box && photo?.width;
    if (!isBoxed && listed.has(label)) continue;
    const element = isBoxed ? html("div", { class: "box" }, html("span", {}, label)) : html("li", {}, label);
    if (isBoxed) {
      const [left, top, right, bottom] = box.map((at, n) => (100 * at) / (n % 2 ? photo.height : photo.width));
      const sides = { left, top, width: right - left, height: bottom - top };
      for (const [side, share] of Object.entries(sides)) element.style[side] = `${share}%`;
      concepts.forEach((concept) => boxed.add(concept));
    } else {
      unboxed.push(...concepts);
      listed.add(label);
    }
    element.classList.toggle("cited", isCited);
    element.addEventListener("pointerenter", () => light(concepts[0]));
    element.addEventListener("pointerleave", () => light(null));
    byId(isBoxed ? "boxes" : "tags").append(element);
    marks.push([element, concepts]);
  }
  // A tag has no box: it is said of the whole photo.
  marks.push([byId("frame"), unboxed.filter((concept) => !boxed.has(concept))]);
}

function clearAnswer() {
  shown = null;
  byId("prediction").hidden = true;
  byId("note").textContent = "";
  byId("graph").classList.add("absent");
  byId("facts").replaceChildren();
  byId("steps").replaceChildren();
}

function origin(edge) {
  const cell = ["sheet", "row", "column"].filter((part) => edge[part]).map((part) => `${part} ${edge[part]}`);
  return [[edge.file, ...cell].join(", "), edge.source].filter(Boolean).join(": ");
}

let shown = null;

function showAnswer(result, photo) {
  clearAnswer();
  shown = result;
  showPhoto(photo, result.objects, new Set(result.paths.flatMap((path) => path.concepts)));
  byId("prediction").hidden = false;
  byId("answer").textContent = result.answer ?? "I don't know";
  byId("confidence").textContent = result.answer === null ? "" : `confidence ${percent(result.confidence)}`;
  const others = result.runners_up.filter((guess) => guess.confidence >= 0.005).map((guess) => `${guess.answer} (${percent(guess.confidence)})`);
  const notes = others.length ? [`Or: ${others.join(", ")}.`] : [];
  if (result.answer === null) notes.push(result.reason);
  else if (result.query) notes.push(`Read as: ${result.query.text}.`);
  else if (result.traversal?.length) notes.push("Choose a step to see where it leads.");
  else if (!result.paths.length) notes.push("A model saw or recalled this; no fact of the graph says so.");
  byId("note").textContent = notes.join(" ");
  for (const path of result.paths) {
    const origins = path.edges.filter((edge) => edge.file).map(origin);
    const credits = [...new Set(origins)].flatMap((each) => [" ", html("cite", {}, `[${each}]`)]);
    byId("facts").append(html("li", {}, path.text, ...credits));
  }
  if (result.traversal) showTraversal(result, photo);
  drawGraph();
}

const LINE_HEIGHT = 16;
const LETTER_WIDTH = 7.8;
const MOST_LINES = 3;

function wrapped(name, letters) {
  const lines = name.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{${letters}}`, "gu"));
  if (lines.length > MOST_LINES) lines[MOST_LINES - 1] = `${lines[MOST_LINES - 1].slice(0, -1)}…`;
  return lines.slice(0, MOST_LINES);
}

// What is seen, the middle concepts and the question's each have a column, so edges never skip one.
function places(paths) {
  const columns = [1, 2, 3, 4, 5, 6]
    .map((depth) => new Set(paths.map((path) => path.concepts.at(-depth)).filter(Boolean)))
    .filter((column) => column.size);
  const width = byId("result").clientWidth;
  const letters = Math.max(2, Math.floor((width / (1.6 * columns.length - 0.6) - 14) / LETTER_WIDTH));
  const texts = columns.map((column) => [...column].map((concept) => [concept, wrapped(spoken(concept), letters)]));
  const lines = Math.max(...texts.flat().map(([, text]) => text.length));
  const height = (LINE_HEIGHT * lines + 36) * Math.max(...columns.map((column) => column.size));
  const nodes = texts.map((column, n) => new Map(column.map(([concept, text], row) => {
    const half = (Math.max(...text.map((line) => line.length)) * LETTER_WIDTH + 14) / 2;
    const x = n === 0 ? half + 2 : n === columns.length - 1 ? width - half - 2 : (width * n) / (columns.length - 1);
    return [concept, { x, y: (height * (row + 0.5)) / column.length, half, text, column: n, degree: 0 }];
  })));
  return { nodes, width, height };
}

function drawnEdge({ from, to, labels }) {
  const way = to.column - from.column;
  const [x1, x2] = [from.x + way * from.half, to.x - way * (to.half + 8)];
  const middle = (x1 + x2) / 2;
  // A label sits nearer to the end with fewer edges, where they have fanned out.
  const along = 0.5 + 0.2 * Math.sign(from.degree - to.degree);
  const y = from.y + (to.y - from.y) * along ** 2 * (3 - 2 * along) - 8;
  return [
    svg("path", { class: "edge", d: `M${x1},${from.y} C${middle},${from.y} ${middle},${to.y} ${x2},${to.y}` }),
    svg("path", { class: "arrow", d: `M${x2},${to.y - 4} l${8 * way},4 l${-8 * way},4` }),
    svg("text", { class: "relation", x: middle, y }, [...labels].join(", ")),
  ];
}

function links(paths, nodes) {
  const found = new Map();
  for (const { concepts, edges } of paths) {
    edges.forEach((edge, n) => {
      const ends = [n, n + 1].map((at) => nodes[concepts.length - 1 - at].get(concepts[at]));
      const [from, to] = edge.head === concepts[n] ? ends : ends.reverse();
      const key = JSON.stringify([from.column, to.column, edge.head, edge.tail]);
      if (!found.has(key)) {
        found.set(key, { from, to, labels: new Set() });
        for (const end of ends) end.degree++;
      }
      found.get(key).labels.add(edge.wording ?? edge.relation);
    });
  }
  return [...found.values()];
}

function drawnNode(concept, { x, y, half, text }) {
  const isSeen = shown.image_entities.includes(concept);
  const height = LINE_HEIGHT * text.length + 14;
  const node = svg(
    "g",
    { class: "node", tabindex: 0, role: "img", "aria-label": spoken(concept) + (isSeen ? ", in the photo" : "") },
    svg("title", {}, spoken(concept)),
    svg("rect", { x: x - half, y: y - height / 2, width: 2 * half, height, rx: 8 }),
    ...text.map((line, n) => svg("text", { x, y: y + LINE_HEIGHT * (n - (text.length - 1) / 2) }, line)),
  );
  node.dataset.concept = concept;
  node.classList.toggle("seen", isSeen);
  node.classList.toggle("answer", shown.answers.some((answer) => answer.toLowerCase() === spoken(concept)));
  for (const event of ["pointerenter", "focus"]) node.addEventListener(event, () => light(concept));
  for (const event of ["pointerleave", "blur"]) {
    node.addEventListener(event, () => light(document.activeElement.dataset?.concept ?? null));
  }
  return node;
}

function drawGraph() {
  if (!shown?.paths.length) return;
  const { nodes, width, height } = places(shown.paths);
  const edges = links(shown.paths, nodes).flatMap(drawnEdge);
  const isLabel = (element) => element.matches("text");
  const graph = byId("graph");
  graph.setAttribute("viewBox", `0 0 ${width} ${height}`);
  graph.replaceChildren(
    ...edges.filter((element) => !isLabel(element)),
    ...edges.filter(isLabel),
    ...nodes.flatMap((column) => [...column]).map(([concept, place]) => drawnNode(concept, place)),
  );
  graph.classList.remove("absent");
}

// A phone's keyboard and address bar change only the height, and drawing again would lose the focus.
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) drawGraph();
  drawnWidth = innerWidth;
});
