// A state machine's steps: the words that each read, and the probability on each box after it.

function showStep({ objects: shares }, objects, photo) {
  const likeliest = Math.max(...shares);
  const visited = objects.map((object, n) => ({ ...object, label: `${object.label} ${percent(shares[n])}`, score: null, share: shares[n] }));
  showPhoto(photo, visited.filter(({ share }) => share >= 0.02), ({ share }) => share >= 0.3 * likeliest);
}

function traversalOf({ traversal, objects }, photo, onChoice) {
  let chosen = traversal.length - 1;
  function drawStep() {
    buttons.forEach((each, n) => each.setAttribute("aria-pressed", n === chosen));
    showStep(traversal[chosen], objects, photo);
  }
  const buttons = traversal.map((step, number) => {
    const heaviest = Math.max(...step.words.map(({ weight }) => weight));
    const words = step.words.flatMap(({ word, weight }) => {
      const mark = html("span", { title: percent(weight) }, word);
      mark.style.setProperty("--weight", weight / heaviest);
      return [mark, " "];
    });
    const best = step.objects.indexOf(Math.max(...step.objects));
    const end = best < 0 ? "nothing is seen" : `${objects[best].label} ${percent(step.objects[best])}`;
    const choose = () => {
      chosen = number;
      drawStep();
      onChoice();
    };
    return button({}, choose, ...words, html("b", {}, `→ ${end}`));
  });
  const items = buttons.map((each) => html("li", {}, each));
  return { list: html("ol", { class: "steps", "aria-label": "The steps of the reasoning" }, ...items), drawStep };
}
