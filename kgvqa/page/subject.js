// What questions are about: a photo and the thing in it, a thing from the catalogue, or nothing.

const LEAST_DRAG = 8;

// With a photo: `file`, the `box` that was picked, and what the service has `seen`. Without: a `name`.
let topic = {};
const newSubject = latest();

function changeTopic(next) {
  topic = next;
  marked = null;
  newSubject();
  for (const id of ["history", "suggestions", "subject"]) byId(id).replaceChildren();
  showPhoto(null, []);
  byId("selection").hidden = byId("correction").hidden = true;
  byId("forget").hidden = !next.file && !next.name;
  byId("forget").textContent = next.file ? "Remove the photo" : "Ask about anything";
  return attempt(next.file ? "Looking at the photo. The first one takes longer, while the models load." : "", showTopic);
}

function look(own) {
  const looking = (own.looking ??= own.file.then((image) => post("photo", { image, box: own.box })));
  looking.catch(() => {
    if (own.looking === looking) own.looking = null;
  });
  return looking;
}

function unmark() {
  marked = null;
  showPhoto(topic.seen, topic.seen?.objects ?? []);
}

async function showTopic() {
  const [own, isCurrent] = [topic, newSubject()];
  let name = own.name;
  if (own.file) {
    const seen = await look(own).catch((error) => {
      if (own === topic) throw error;
    });
    if (!isCurrent()) return;
    own.seen = seen;
    name = seen.subject?.name;
    if (!marked) unmark();
    showSubject(own);
  } else if (name) byId("subject").replaceChildren("Asking about ", html("strong", {}, name));
  byId("suggestions").replaceChildren();
  // They are a nicety, so nothing waits for them, and no fault of theirs is shown.
  if (name) get("suggestions", { name }).then((questions) => isCurrent() && showSuggestions(questions), () => {});
}

function showSubject({ seen, box }) {
  const { subject, confidence, runners_up } = seen;
  const opening = confidence >= 0.5 ? "This is " : confidence >= 0.1 ? "This may be " : "I cannot tell. It is most like ";
  const named = subject?.name
    ? [opening, html("strong", {}, subject.name), ", ", certainty(confidence)]
    : ["I cannot make out what this is."];
  byId("subject").replaceChildren(...named);
  const around = box ?? subject?.box;
  byId("selection").hidden = !around;
  if (around) place(byId("selection"), around, seen);
  const picks = [["The main thing", ""], ["The whole photo", [0, 0, seen.width, seen.height]]];
  picks.push(...pickable(seen).map((object) => [`${object.label}, ${whereIs(object.box, seen)}`, object.box]));
  if (box && !picks.some(([, each]) => String(each) === String(box))) picks.push(["The box that you drew", box]);
  byId("picks").replaceChildren(...picks.map(([text, value]) => html("option", { value }, text)));
  byId("picks").value = String(box ?? "");
  byId("correction").hidden = false;
  offerNames(runners_up.map((guess) => guess.answer));
}

const pickable = (seen) => seen.objects.filter((object) => object.box && isConfident(object));

function whereIs([left, top, right, bottom], { width, height }) {
  const third = (start, end, side) => Math.min(2, Math.floor((1.5 * (start + end)) / side));
  return [["top", "", "bottom"][third(top, bottom, height)], ["left", "centre", "right"][third(left, right, width)]].join(" ").trim();
}

function pick(box) {
  Object.assign(topic, { box, looking: null });
  unmark();
  return attempt("Looking at that…", showTopic);
}

function lookAgain() {
  topic.looking = null;
  return showTopic();
}

function pointOf(event) {
  const { left, top, width, height } = byId("photo").getBoundingClientRect();
  const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
  return shares.map((share, n) => Math.round(Math.min(Math.max(share, 0), 1) * (n ? topic.seen.height : topic.seen.width)));
}

function smallestAt([x, y]) {
  const area = ([left, top, right, bottom]) => (right - left) * (bottom - top);
  const boxes = pickable(topic.seen).map(({ box }) => box);
  return boxes.filter(([left, top, right, bottom]) => left <= x && x <= right && top <= y && y <= bottom).sort((a, b) => area(a) - area(b))[0] ?? null;
}

let dragStart = null;

function dragged(event) {
  if (Math.min(Math.abs(event.clientX - dragStart.clientX), Math.abs(event.clientY - dragStart.clientY)) < LEAST_DRAG) return null;
  const [[x1, y1], [x2, y2]] = [dragStart, event].map(pointOf);
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}

byId("frame").classList.add("pickable");
byId("frame").addEventListener("pointerdown", (event) => {
  if (event.button || !topic.seen) return;
  dragStart = event;
  byId("frame").setPointerCapture(event.pointerId);
});
byId("frame").addEventListener("pointermove", (event) => {
  const box = dragStart && dragged(event);
  if (!box) return;
  byId("selection").hidden = false;
  place(byId("selection"), box, topic.seen);
});
byId("frame").addEventListener("pointerup", (event) => {
  if (dragStart) pick(dragged(event) ?? smallestAt(pointOf(event)));
  dragStart = null;
});
byId("frame").addEventListener("pointercancel", () => {
  if (dragStart) showSubject(topic);
  dragStart = null;
});
byId("picks").addEventListener("change", ({ target }) => pick(target.value ? target.value.split(",").map(Number) : null));

byId("naming").addEventListener("submit", (event) => {
  event.preventDefault();
  const own = topic;
  attempt("Saving the example…", async () => {
    // The box that is shown is what gets the name, and it stays the subject.
    own.box ??= own.seen.subject?.box;
    const report = await post("examples", { image: await own.file, thing: byId("name").value, box: own.box });
    byId("name").value = "";
    byId("correction").open = false;
    await refresh();
    return `It is now an example of ${report.thing}.${remarksOn(report)}`;
  });
});

function choosePhoto(file) {
  if (!file || !byId("catalogue").hidden) return;
  changeTopic({ file: photoInMemory(file) });
  // On a phone, the keyboard would cover the photo.
  if (matchMedia("(hover: hover)").matches) byId("question").focus();
}

onFiles(byId("file"), ([file]) => choosePhoto(file));
byId("forget").addEventListener("click", () => changeTopic({}));
addEventListener("paste", ({ clipboardData }) => {
  // Office puts a picture of the text beside the text itself.
  if (!clipboardData.getData("text/plain").trim()) choosePhoto(clipboardData.files[0]);
});
