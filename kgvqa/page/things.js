// The catalogue of the user's things, with their example photos.

const PAGE = 50;
const newSearch = latest();
const newNames = latest();
const opened = new Set();

async function listThings(offset = 0) {
  const [isCurrent, search] = [newSearch(), byId("search").value];
  const { things, more } = await get("things", { search, offset, limit: PAGE });
  if (!isCurrent()) return;
  byId("found")[offset ? "append" : "replaceChildren"](...things.map(thingItem));
  byId("none").textContent = things.length || offset ? "" : search.trim() ? "Nothing has those words." : "There are none yet.";
  byId("more").hidden = !more;
  byId("more").textContent = `Show more (${number(more)} left)`;
}

function thingItem({ name, summary, examples }) {
  const about = [...summary, examples ? counted(examples, "example photo") : ""].filter(Boolean).join(" · ");
  const body = html("div");
  const details = html("details", {}, html("summary", {}, html("strong", {}, name), " ", html("span", { class: "faint" }, about)), body);
  details.open = opened.has(name);
  details.addEventListener("toggle", () => {
    opened[details.open ? "add" : "delete"](name);
    if (details.open) describe(name, body).catch((error) => (byId("error").textContent = error.message));
  });
  return html("li", {}, details);
}

async function describe(name, body) {
  const { tables, examples } = await get("thing", { name });
  const input = html("input", { type: "file", accept: byId("photos").accept, multiple: "" });
  onFiles(input, (files) => addExamples(name, files));
  const askAboutIt = () => {
    location.hash = "";
    changeTopic({ name });
  };
  body.replaceChildren(
    ...tables.map((row) => rowFigure(row)),
    html("ul", { class: "examples" }, ...examples.map(exampleItem)),
    html("div", { class: "line" }, button({}, askAboutIt, "Ask about it"), html("label", { class: "file editing" }, input, html("span", {}, "Add example photos"))),
  );
}

function exampleItem({ thing, file }) {
  const image = html("img", { alt: file, title: file });
  examplePhoto(thing, file).then((preview) => (image.src = preview), () => {});
  return html("li", {}, image, removeButton(file, `Remove the example ${file}?`, "examples", { thing, file }));
}

function remarksOn({ without_facts, confused }) {
  const remarks = without_facts.map((name) => ` None of your tables names ${name}.`);
  if (confused.length) remarks.push(` ${confused[0].things.join(" and ")} are easily confused, so add photos that show how they differ.`);
  return remarks.join("");
}

// One by one, so that a photo that cannot be read does not stop the others.
function addExamples(thing, files) {
  return attempt("Adding…", async () => {
    const faults = [];
    let [added, last] = [0, null];
    for (const [n, file] of files.entries()) {
      tell(`Adding photo ${n + 1} of ${files.length}…`);
      try {
        last = await post("examples", { thing, image: await photoInMemory(file) });
        added += last.added;
      } catch (error) {
        faults.push(error.message.startsWith(file.name) ? error.message : `${file.name}: ${error.message}`);
      }
    }
    tell("");
    byId("error").textContent = faults.join("\n");
    await refresh();
    return last && `${last.thing} has ${counted(added, "new example photo")}.${remarksOn(last)}`;
  });
}

function offerNames(names) {
  byId("names").replaceChildren(...names.map((value) => html("option", { value })));
}

for (const id of ["name", "thing"]) {
  byId(id).addEventListener("input", async ({ target }) => {
    const isCurrent = newNames();
    const { things } = await get("things", { search: target.value, limit: 10 }).catch(() => ({ things: [] }));
    if (isCurrent()) offerNames(things.map(({ name }) => name));
  });
}
onFiles(byId("photos"), (files) => {
  const thing = byId("thing").value.trim();
  if (thing) addExamples(thing, files);
  else byId("error").textContent = "Type the thing's name first, and then choose its photos.";
});
byId("new-examples").addEventListener("submit", (event) => {
  event.preventDefault();
  byId("photos").click();
});
byId("search").addEventListener("input", () => attempt("", listThings));
byId("more").addEventListener("click", () => attempt("", () => listThings(byId("found").childElementCount)));
