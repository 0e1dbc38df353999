// Shows what `kgvqa explain` put into the document.

const { question, result, photo, routes, map, expected } = JSON.parse(byId("data").textContent);
if (result) {
  byId("asked").hidden = false;
  byId("asked").textContent = document.title = question;
  showAnswer(result, photo);
  if (expected) byId("note").append(` ${expected}`);
}
if (routes) showRoutes(routes);
if (map) showMap(map);
