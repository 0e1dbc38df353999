// Calling the service, and telling the user how that goes.

const ROOM_FOR_FIELDS = 2 ** 16;
const READING_MS = 8000;

let token = sessionStorage.getItem("token") ?? "";

class Refusal extends Error {}

// The focus stays where it is, since the user may be typing.
function askForToken(message) {
  byId("access").hidden = false;
  byId("access-fault").textContent = message;
}

async function send(method, path, options = {}) {
  const sent = token;
  const headers = sent ? { Authorization: `Bearer ${sent}` } : {};
  const response = await fetch(path, { method, headers, ...options }).catch(() => {
    throw new Error("The service did not answer. Check that kgvqa serve is running.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    const message = sent ? "That token is wrong. Enter the service's KGVQA_TOKEN." : "This service needs its token. Enter its KGVQA_TOKEN.";
    if (sent === token) askForToken(message);
    throw new Refusal(message);
  }
  const fault = await response.json().catch(() => ({}));
  throw new Error(fault.detail ?? `The service failed with status ${response.status}. Its terminal says why.`);
}

const given = (fields) => Object.entries(fields).filter(([, value]) => value !== null && value !== undefined);
const withQuery = (path, fields) => `${path}?${new URLSearchParams(given(fields))}`;
const get = async (path, fields = {}) => (await send("GET", withQuery(path, fields))).json();
const postJson = async (path, fields) => (await send("POST", path, { body: new Blob([JSON.stringify(fields)], { type: "application/json" }) })).json();

async function post(path, fields) {
  const body = new FormData();
  for (const [name, value] of given(fields)) body.append(name, value);
  return (await send("POST", path, { body })).json();
}

async function examplePhoto(thing, file) {
  const blob = await (await send("GET", withQuery("examples/photo", { thing, file }))).blob();
  const reader = new FileReader();
  reader.readAsDataURL(blob);
  return new Promise((resolve) => reader.addEventListener("load", () => resolve(reader.result)));
}

// A copy, because a browser reads a file only when it is sent, and by then it may have been renamed.
async function inMemory(file, remedy) {
  if (file.size > data.maxFormBytes - ROOM_FOR_FIELDS) throw new Error(`${file.name} is over ${data.maxFormBytes / 2 ** 20} MiB. ${remedy}`);
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} could not be read. It may have been moved, so choose it again.`);
  });
  return new File([bytes], file.name, { type: file.type });
}
const photoInMemory = (file) => inMemory(file, "Scale it down.");

function onFiles(input, take) {
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = ""; // or choosing the same file again would do nothing
    if (files.length) take(files);
  });
}

// For requests of which only the last one counts. What it returns says whether that is still this one.
function latest() {
  let count = 0;
  return () => {
    const mine = ++count;
    return () => mine === count;
  };
}

const newStatus = latest();

function tell(text) {
  byId("status").textContent = text;
  return newStatus();
}

// `work` may return what to say when it is done.
async function attempt(doing, work) {
  byId("error").textContent = "";
  const isShown = tell(doing);
  const done = await work().catch((error) => {
    byId("error").textContent = error.message;
  });
  if (!done) return isShown() && tell("");
  const isStillShown = tell(done);
  setTimeout(() => isStillShown() && tell(""), READING_MS + 50 * done.length);
}

function removeButton(file, question, path, fields) {
  const drop = () => confirm(question) && attempt("Removing…", async () => {
    await send("DELETE", withQuery(path, fields));
    await refresh();
    return `Removed ${file}.`;
  });
  return button({ class: "quiet editing", "aria-label": `Remove ${file}` }, drop, "Remove");
}

byId("messages").addEventListener("click", () => {
  if (getSelection().isCollapsed) byId("error").textContent = byId("status").textContent = "";
});
