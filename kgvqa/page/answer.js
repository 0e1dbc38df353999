// An answer under its question, with where it comes from.

const CERTAINTY = [
  [0.9, "very likely"],
  [0.7, "likely"],
  [0.5, "more likely than not"],
  [0.25, "uncertain"],
  [0, "only a guess"],
];

function certainty(confidence) {
  const [, words] = CERTAINTY.find(([least]) => confidence >= least);
  return html("span", { class: "confidence" }, `${words} (${percent(confidence)})`);
}

// The answer whose things are marked in the photo.
let marked = null;

function newTurn(question) {
  const turn = html("article", { class: "turn" }, html("h2", {}, question));
  byId("history").prepend(turn);
  return turn;
}

const isExample = (edge) => edge.head === "this" && edge.wording === "looks like" && !edge.row;
const isInARow = (edge) => Boolean(edge.row);

function origin({ file, sheet, row }) {
  return [file, sheet && `sheet ${sheet}`, row && `row ${row}`].filter(Boolean).join(", ");
}

function rowFigure(row, isMarked = () => false) {
  const cells = row.cells.map((cell) =>
    html("div", {}, html("dt", {}, cell.column), html("dd", {}, isMarked(cell) ? html("mark", {}, cell.text) : cell.text)));
  return html("figure", { class: "table-row" }, html("figcaption", {}, origin(row)), html("dl", {}, ...cells));
}

const verbOf = (edge) => edge.relation_text ?? edge.wording ?? data.verbs[edge.relation];

// Without the service, only the cells that the edges themselves hold are known.
function rowOf(edges) {
  const [{ file, sheet, row, key_column, source, head, tail, head_text, tail_text }] = edges;
  const cells = key_column
    ? [[key_column, head_text], ...edges.map((edge) => [edge.column, edge.tail_text])]
    : [["head", head_text ?? spoken(head)], ["relation", verbOf(edges[0])], ["tail", tail_text ?? spoken(tail)], ["source", source]];
  return { file, sheet, row, cells: cells.filter(([, text]) => text).map(([column, text]) => ({ column, text })) };
}

const citedEdges = (result) => result.paths.flatMap((path) => path.edges);
const edgesByRow = (result) => Map.groupBy(citedEdges(result).filter(isInARow), origin);

function citedRows(result, rows) {
  return [...edgesByRow(result)].map(([place, edges]) => {
    const row = rows.get(place) ?? rowOf(edges);
    const isUsed = (cell) => edges.some((edge) => cell.column === (edge.column ?? "tail"));
    // The thing's own name is the answer to "What does Acme supply?".
    return rowFigure(row, (cell) => isUsed(cell) || (cell === row.cells[0] && result.answers.includes(cell.text)));
  });
}

function exampleFigure(edge, preview) {
  const caption = html("figcaption", {}, `It looks like ${edge.tail_text}, in your photo ${edge.file}`);
  return html("figure", { class: "example" }, preview ? html("img", { src: preview, alt: "The example that matched" }) : "", caption);
}

function node(concept, text, result, mark) {
  const isSeen = result.image_entities.includes(concept);
  const show = () => {
    mark();
    light(concept);
  };
  const element = button({ class: "node", "aria-label": text + (isSeen ? ", in the photo" : "") }, show, text);
  element.classList.toggle("seen", isSeen);
  element.classList.toggle("answering", result.answers.some((answer) => answer.toLowerCase() === text.toLowerCase()));
  element.dataset.concept = concept;
  for (const event of ["pointerenter", "focus"]) element.addEventListener(event, show);
  element.addEventListener("blur", () => light(null));
  // A finger leaves as soon as it has tapped.
  element.addEventListener("mouseleave", () => light(document.activeElement.dataset?.concept ?? null));
  return element;
}

// Each fact reads as a sentence, and the one about the thing in the photo comes first.
function pathItem(path, result, mark) {
  const facts = path.edges.toReversed().map((edge) => {
    const [head, tail] = ["head", "tail"].map((end) => node(edge[end], edge[`${end}_text`] ?? spoken(edge[end]), result, mark));
    const verb = html("span", { class: "relation" }, edge.wording ?? data.verbs[edge.relation]);
    return html("span", { class: "fact" }, head, " ", verb, " ", tail, edge.file ? html("cite", {}, ` ${origin(edge)}`) : "");
  });
  return html("li", {}, ...facts);
}

function sourceOf(result, photo) {
  if (result.source === "conceptnet") return "From ConceptNet";
  if (result.source === "facts") return citedEdges(result).every(isExample) && !result.query ? "From your example photos" : "From your tables";
  return `${photo ? "Seen in the photo, or recalled by a model" : "Recalled by a model"}. No fact backs it.`;
}

// With a box, the subject may be one thing and the cited facts about another.
function markCited(result, photo) {
  const concepts = new Set(result.paths.flatMap((path) => path.concepts.flatMap((each) => [each, spoken(each)])));
  const isNamed = (object) => [object.label, ...object.concepts].some((each) => concepts.has(each));
  const subject = result.answer !== null && result.subject?.box && result.objects.find(({ box }) => String(box) === String(result.subject.box));
  const isAboutIt = subject && (!concepts.size || isNamed(subject));
  showPhoto(photo, result.objects, isAboutIt ? (object) => object === subject : isNamed);
}

// `found` has what the service adds: whole rows by their origin, and example photos by their file.
function showAnswer(turn, result, photo, found = { rows: new Map(), examples: new Map() }) {
  let draw = () => markCited(result, photo);
  const mark = () => {
    if (marked !== turn) draw();
    marked = turn;
  };
  const note = (text) => html("p", { class: "note" }, text);
  const verdict = html("p", { class: "prediction" }, html("strong", { class: "answer" }, result.answer ?? "I don't know"));
  turn.append(verdict);
  if (result.answer === null) turn.append(html("p", { class: "reason" }, result.reason));
  else {
    verdict.append(" ", certainty(result.confidence));
    const examples = new Map(citedEdges(result).filter(isExample).map((edge) => [edge.file, edge]));
    const paths = result.paths.filter(({ edges }) => !edges.every((edge) => isInARow(edge) || isExample(edge)));
    turn.append(
      html("p", { class: "source" }, sourceOf(result, photo)),
      html("ol", { class: "paths", "aria-label": "The cited facts" }, ...paths.map((path) => pathItem(path, result, mark))),
      ...citedRows(result, found.rows),
      ...[...examples].map(([file, edge]) => exampleFigure(edge, found.examples.get(file))),
    );
    if (result.query) turn.append(note(`Read as: ${result.query.text}.`));
    else if (!result.paths.length && result.subject && result.subject.name !== result.answer) turn.append(note(`About: ${result.subject.name}.`));
  }
  const others = result.runners_up.filter((guess) => guess.confidence >= 0.005);
  if (others.length) turn.append(note(`Or: ${others.map((guess) => `${guess.answer} (${percent(guess.confidence)})`).join(", ")}.`));
  if (result.traversal?.length) {
    const { list, drawStep } = traversalOf(result, photo, () => (marked = turn));
    turn.append(note("Choose a step to see where it leads."), list);
    draw = drawStep;
  }
  turn.addEventListener("click", mark);
  if (!turn.previousElementSibling) mark();
}
