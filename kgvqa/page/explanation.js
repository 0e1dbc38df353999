// Shows what `kgvqa explain` put into the document.

const { question, result, photo, routes, map, expected } = data;
if (result) {
  document.title = question;
  const turn = newTurn(question);
  showAnswer(turn, result, photo);
  if (expected) turn.append(html("p", { class: "note" }, expected));
}
if (routes) showRoutes(routes);
if (map) showMap(map);
