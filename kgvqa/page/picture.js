// The photo, with a box or a tag for each thing in it.

const isConfident = ({ score }) => score === null || score >= 0.5;

// Each element that stands for something in the photo, with that thing's concepts.
let marks = [];

function light(concept) {
  for (const [element, concepts] of marks) element.classList.toggle("lit", concepts.includes(concept));
  document.querySelector("#tags .lit")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function place(element, box, photo) {
  const [left, top, right, bottom] = box.map((at, n) => (100 * at) / (n % 2 ? photo.height : photo.width));
  const sides = { left, top, width: right - left, height: bottom - top };
  for (const [side, share] of Object.entries(sides)) element.style[side] = `${share}%`;
  element.classList.toggle("at-top", top < 10);
  element.classList.toggle("at-right", left > 60);
}

// Only what is cited has a label, and only once, or a busy photo would be covered by them.
function showPhoto(photo, objects, isCited = () => false) {
  byId("picture").hidden = !photo && !objects.length;
  byId("frame").hidden = !photo;
  if (photo && byId("photo").getAttribute("src") !== photo.preview) byId("photo").src = photo.preview;
  byId("boxes").replaceChildren();
  byId("tags").replaceChildren();
  byId("frame").classList.remove("lit");
  const [boxed, tagged, labelled, listed] = [new Set(), new Set(), new Set(), new Set()];
  marks = [];
  for (const object of objects.filter((each) => isCited(each) || isConfident(each))) {
    const { label, box, concepts = [] } = object;
    const isBoxed = box && photo?.width;
    if (!isBoxed && listed.has(label)) continue;
    const element = isBoxed ? html("div", { class: "box" }, html("span", {}, label)) : html("li", {}, label);
    element.classList.toggle("cited", isCited(object));
    if (isBoxed) place(element, box, photo);
    else listed.add(label);
    if (isBoxed && isCited(object) && !labelled.has(label)) {
      element.classList.add("labelled");
      labelled.add(label);
    }
    for (const concept of concepts) (isBoxed ? boxed : tagged).add(concept);
    byId(isBoxed ? "boxes" : "tags").append(element);
    marks.push([element, concepts]);
  }
  // A tag has no box: it is said of the whole photo.
  marks.push([byId("frame"), [...tagged].filter((concept) => !boxed.has(concept))]);
}
