// Loading, replacing and removing tables. Each is shown as it was read before it is stored.

let tableNames = [];
// The table that is being looked at: its `file`, and the name of the one that it is `replacing`.
let pending = null;
const newPreview = latest();

function showTables(tables) {
  tableNames = tables.map(({ file }) => file);
  byId("tables").replaceChildren(...tables.map(tableItem));
}

function tableItem({ file, facts }) {
  const input = html("input", { type: "file", "aria-label": `Replace ${file}` });
  onFiles(input, ([chosen]) => chooseTable(chosen, file));
  return html(
    "li",
    { class: "line" },
    html("span", { class: "wide" }, html("strong", {}, file), " ", html("span", { class: "faint" }, counted(facts, "fact"))),
    html("label", { class: "file editing" }, input, html("span", {}, "Replace")),
    removeButton(file, `Remove ${file} and its ${counted(facts, "fact")}?`, "tables", { file }),
  );
}

function chooseTable(file, replacing = null) {
  pending = { file: inMemory(file, "Split it, or load it with kgvqa ingest facts."), replacing };
  byId("preview").hidden = false;
  byId("preview-title").textContent = file.name;
  byId("key").value = "";
  previewTable();
}

const columnsOf = (rows) => [...new Set(rows.flatMap(({ cells }) => cells.map(({ column }) => column)))];

function sheetTable(rows, key) {
  const columns = columnsOf(rows);
  const line = ({ row, cells }) => html("tr", {}, html("td", { class: "faint" }, String(row)), ...columns.map((column) =>
    html(column === key ? "th" : "td", {}, cells.find((cell) => cell.column === column)?.text ?? "")));
  const sheet = rows[0].sheet ? ` of ${rows[0].sheet}` : "";
  return [
    html("p", {}, key ? `Each row${sheet} is a thing, named by “${key}”.` : `Each row${sheet} is one fact.`),
    html("div", { class: "figure", tabindex: 0 }, html("table", {},
      html("thead", {}, html("tr", {}, ...["row", ...columns].map((column) => html("th", {}, column)))),
      html("tbody", {}, ...rows.map(line)))),
  ];
}

function showReading(report) {
  const keyOf = (sheet) => report.keys.find((each) => each.sheet === sheet)?.column;
  const { duplicate, self_loop } = report.dropped;
  const left = [...report.skipped, duplicate && counted(duplicate, "repeated fact"), self_loop && `${counted(self_loop, "fact")} whose head is the tail`];
  byId("reading").replaceChildren(
    html("p", {}, `${counted(report.facts, "fact")} from ${counted(report.rows, "row")}. Nothing is stored yet.`),
    ...[...Map.groupBy(report.first_rows, ({ sheet }) => sheet)].flatMap(([sheet, rows]) => sheetTable(rows, keyOf(sheet))),
    html("ul", { class: "note" }, ...left.filter(Boolean).map((each) => html("li", {}, `Skipped ${each}.`))),
  );
  byId("columns").replaceChildren(...columnsOf(report.first_rows).map((value) => html("option", { value })));
  byId("key").placeholder = report.keys[0]?.column ?? "";
  let free = report.file;
  for (let n = 2; tableNames.includes(free); n++) free = `${report.file} (${n})`;
  const options = [[free, `as the new table ${free}`], ...tableNames.map((name) => [name, `in place of ${name}`])];
  byId("destination").replaceChildren(...options.map(([value, text]) => html("option", { value }, text)));
  byId("destination").value = pending.replacing ?? report.replaces ?? free;
}

function previewTable() {
  const [own, isCurrent, key] = [pending, newPreview(), byId("key").value.trim()];
  byId("reading").replaceChildren();
  byId("store").disabled = byId("destination").parentElement.hidden = true;
  return attempt("Reading the table…", async () => {
    const report = await post("tables/preview", { table: await own.file, key });
    if (!isCurrent()) return;
    own.key = key;
    showReading(report);
    byId("store").disabled = byId("destination").parentElement.hidden = false;
  });
}

function closePreview() {
  newPreview();
  byId("preview").hidden = true;
}

onFiles(byId("table"), ([file]) => chooseTable(file));
byId("key").addEventListener("change", previewTable);
// Enter shows the table with that key, and must not store it unseen.
byId("key").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  byId("key").blur();
});
byId("cancel").addEventListener("click", closePreview);
byId("preview").addEventListener("submit", (event) => {
  event.preventDefault();
  const [own, name] = [pending, byId("destination").value];
  byId("store").disabled = true;
  attempt("Storing the table…", async () => {
    const report = await post("tables", { table: await own.file, key: own.key, name }).finally(() => (byId("store").disabled = false));
    if (own === pending) closePreview();
    await refresh();
    const differing = Object.keys(report.differing).map((other) => ` ${other} still gives other values for the same things.`);
    return `Stored ${counted(report.facts, "fact")} as ${report.file}.${differing.join("")}`;
  });
});
