// The answers to a data set's questions, by category. The most confident come first.

const PAGE = 50;
const OUTCOMES = {
  wrong: (score) => score === 0,
  partly: (score) => score > 0 && score < 1,
  right: (score) => score === 1,
  all: () => true,
};

const { report, rows, thumbnails, photos_left_out } = data;
const photos = new Map(thumbnails);
const categoryOf = (row) => row.category ?? row.question.toLowerCase().split(/\s+/, 2).join(" ");
rows.sort((a, b) => b.confidence - a.confidence);

function showSummary() {
  const interval = report.interval ? ` (95% interval ${report.interval.map((end) => end.toFixed(2)).join(" to ")})` : "";
  const accuracy = report.accuracy === null ? "not scored" : report.accuracy.toFixed(2) + interval;
  document.title = `${report.dataset} ${report.split ?? ""}`;
  byId("summary").textContent = `${document.title}: ${accuracy}, ${number(rows.length)} questions`;
  if (photos_left_out) byId("left-out").textContent = `${number(photos_left_out)} photos are left out, to keep this file small.`;
  if (report.accuracy === null) byId("outcome").value = "all";
}

// Without a category of its own, a question is filed under its first two words.
const categories = [["All", rows], ...[...Map.groupBy(rows, categoryOf)].sort(([, a], [, b]) => b.length - a.length).slice(0, 40)];
byId("category").append(...categories.map(([name, own]) => {
  const scored = own.filter((row) => row.score !== null);
  const accuracy = scored.length ? `${(100 * scored.reduce((sum, row) => sum + row.score, 0) / scored.length).toFixed(1)} on ` : "";
  return html("option", {}, `${name}: ${accuracy}${number(own.length)}`);
}));

function card(row) {
  const photo = photos.get(row.image);
  const references = [...Map.groupBy(row.references, (text) => text)].map(([text, all]) => text + (all.length > 1 ? ` ×${all.length}` : ""));
  const measures = [row.score !== null && `score ${Math.round(100 * row.score)}%`, row.confidence !== null && `confidence ${percent(row.confidence)}`];
  return html(
    "li",
    {},
    html(
      "div",
      {},
      html("h2", {}, row.question),
      html("p", {}, html("strong", {}, row.answer), " ", html("span", { class: "faint" }, measures.filter(Boolean).join(", "))),
      html("p", {}, references.length ? `Expected: ${references.join(", ")}` : ""),
      html("ul", { "aria-label": "The cited facts" }, ...row.paths.map((path) => html("li", {}, path))),
      html("p", { class: "faint" }, [`id ${row.question_id}`, row.category, row.image].filter(Boolean).join(" · ")),
    ),
    photo ? html("img", { src: photo, alt: "The photo that is asked about" }) : "",
  );
}

let chosen = [];

function showMore() {
  const count = byId("rows").childElementCount;
  byId("rows").append(...chosen.slice(count, count + PAGE).map(card));
  byId("more").hidden = count + PAGE >= chosen.length;
}

function choose() {
  const sought = byId("search").value.trim().toLowerCase();
  const hasText = (row) => [row.question_id, row.question, row.answer, ...row.references].join("\n").toLowerCase().includes(sought);
  const [, own] = categories[byId("category").selectedIndex];
  chosen = own.filter((row) => OUTCOMES[byId("outcome").value](row.score) && hasText(row));
  byId("status").textContent = `${number(chosen.length)} of ${number(own.length)} questions`;
  byId("rows").replaceChildren();
  showMore();
}

byId("filters").addEventListener("input", choose);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", showMore);
showSummary();
choose();
