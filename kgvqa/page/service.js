// The page's start, its two views, and its token.

async function refresh() {
  const { tables, editable } = await get("tables");
  byId("access").hidden = true;
  document.body.dataset.editable = editable;
  byId("empty").hidden = !editable || tables.length > 0;
  showTables(tables);
  await Promise.all([byId("catalogue").hidden || listThings(), lookAgain()]);
}

// The form for the token has its own message.
const start = () => attempt("", () => refresh().catch((error) => {
  if (!(error instanceof Refusal)) throw error;
  if (document.activeElement === document.body) byId("token").focus();
}));

function showView() {
  const isCatalogue = location.hash === "#things";
  [byId("asking").hidden, byId("catalogue").hidden] = [isCatalogue, !isCatalogue];
  byId("to-asking").setAttribute("aria-current", !isCatalogue);
  byId("to-things").setAttribute("aria-current", isCatalogue);
}

byId("access").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = byId("token").value.trim();
  const [odd] = typed.match(/[^ -~]/u) ?? [];
  if (odd) return askForToken(`That token is wrong: no token has “${odd}”. A hyphen may have become a dash when it was copied.`);
  sessionStorage.setItem("token", (token = typed));
  byId("token").value = "";
  start();
});
addEventListener("hashchange", () => {
  showView();
  // A terminal or another phone may have changed them.
  if (!byId("catalogue").hidden) start();
});
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files") || (!byId("catalogue").hidden && event.target.type === "file")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") choosePhoto(event.dataTransfer.files[0]);
  });
}
showView();
start();
