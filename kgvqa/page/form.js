// Choosing a photo and asking the service about it.

let file = null;
let looking = null;
// Counts what the user has done, so that a slow reply to an earlier step is dropped.
let step = 0;

async function post(path, fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  const token = byId("token").value.trim();
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { method: "POST", body, headers }).catch(() => {
    throw new Error("The service did not answer. Check that kgvqa serve is running, and that the photo is under 64 MiB.");
  });
  if (response.ok) return response.json();
  if (response.status === 401) {
    byId("access").hidden = false;
    byId("token").focus();
    throw new Error("This service needs its token. Enter it, and ask again.");
  }
  const fault = await response.json().catch(() => ({}));
  throw new Error(fault.detail ?? `The service failed with status ${response.status}. Its terminal says why.`);
}

async function attempt(doing, work, show) {
  const mine = ++step;
  byId("error").textContent = "";
  byId("status").textContent = doing;
  clearAnswer();
  try {
    const result = await work();
    if (mine === step) show(result);
  } catch (error) {
    if (mine === step) byId("error").textContent = error.message;
  }
  if (mine === step) byId("status").textContent = "";
}

function look() {
  const own = (looking ??= post("photo", { image: file }));
  own.catch(() => {
    if (looking === own) looking = null;
  });
  return own;
}

function choose(chosen) {
  if (!chosen) return;
  [file, looking] = [chosen, null];
  byId("chosen").textContent = file.name;
  showPhoto(null, []);
  byId("question").focus();
  const doing = "Looking at the photo. The first one takes longer, while the models load.";
  attempt(doing, look, (photo) => showPhoto(photo, photo.objects));
}

async function ask() {
  const [image, question] = [file, byId("question").value.trim()];
  if (!image) throw new Error("Choose a photo first.");
  if (!question) throw new Error("Type a question first.");
  const photo = await look();
  return [await post("ask", { question, image }), photo];
}

byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt("Answering…", ask, ([result, photo]) => showAnswer(result, photo));
});
byId("file").addEventListener("change", (event) => {
  choose(event.target.files[0]);
  event.target.value = ""; // or choosing the same file again would do nothing
});
addEventListener("paste", (event) => choose(event.clipboardData.files[0]));
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") choose(event.dataTransfer.files[0]);
  });
}
