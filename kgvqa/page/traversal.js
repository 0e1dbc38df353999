// A state machine's steps: the words that each read, and the probability on each box after it.

function showStep({ objects: shares }, objects, photo) {
  const likeliest = Math.max(...shares);
  const visited = objects.map((object, n) => ({ ...object, label: `${object.label} ${percent(shares[n])}`, score: null, concepts: [n], share: shares[n] }));
  const strong = visited.filter(({ share }) => share >= 0.3 * likeliest).flatMap(({ concepts }) => concepts);
  showPhoto(photo, visited.filter(({ share }) => share >= 0.02), new Set(strong));
}

function showTraversal({ traversal, objects }, photo) {
  const buttons = traversal.map((step, number) => {
    const heaviest = Math.max(...step.words.map(({ weight }) => weight));
    const words = step.words.flatMap(({ word, weight }) => {
      const mark = html("span", { title: percent(weight) }, word);
      mark.style.setProperty("--weight", weight / heaviest);
      return [mark, " "];
    });
    const best = step.objects.indexOf(Math.max(...step.objects));
    const place = best < 0 ? "nothing is seen" : `${objects[best].label} ${percent(step.objects[best])}`;
    const button = html("button", { type: "button" }, ...words, html("b", {}, `→ ${place}`));
    button.addEventListener("click", () => {
      buttons.forEach((each, n) => each.setAttribute("aria-pressed", n === number));
      showStep(step, objects, photo);
    });
    return button;
  });
  byId("steps").replaceChildren(...buttons.map((button) => html("li", {}, button)));
  buttons.at(-1)?.click();
}
