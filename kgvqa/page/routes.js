// A question's routes through SUPER's modules, and a map of many questions' routes.

const COLOURS = ["#4e79a7", "#f28e2b", "#e15759", "#76b7b2", "#59a14f", "#edc948", "#b07aa1", "#ff9da7", "#9c755f", "#17becf", "#8c8c8c"];

const SVG = "http://www.w3.org/2000/svg";
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(SVG, tag), attributes, children);

function section(title, explanation, ...content) {
  const parts = [html("h2", {}, title), html("p", { class: "faint" }, explanation), ...content];
  document.querySelector("main").append(html("section", {}, ...parts));
}

function showRoutes({ modules, gates }) {
  const at = (iteration, module) => [150 + 130 * iteration, 44 + 40 * module];
  const [width, height] = at(gates.length + 0.3, modules.length - 0.5);
  const figure = svg("svg", { id: "routes", width, height, role: "img", "aria-label": "The gates between modules" });
  gates.forEach((table, iteration) => {
    figure.append(svg("text", { x: at(iteration + 0.5, 0)[0], y: 12 }, `iteration ${iteration + 1}`));
    table.forEach((row, from) => row.forEach((gate, to) => {
      const [[x1, y1], [x2, y2]] = [at(iteration, from), at(iteration + 1, to)];
      const look = { "stroke-width": 0.5 + 3.5 * gate, opacity: 0.05 + 0.95 * gate ** 2 };
      const title = svg("title", {}, `${spoken(modules[from])} to ${spoken(modules[to])}: ${gate.toFixed(2)}`);
      figure.append(svg("line", { class: "route", x1, y1, x2, y2, ...look }, title));
    }));
  });
  modules.forEach((name, module) => {
    figure.append(svg("text", { class: "row", x: 132, y: at(0, module)[1] }, spoken(name)));
    for (let iteration = 0; iteration <= gates.length; iteration++) {
      const [cx, cy] = at(iteration, module);
      figure.append(svg("circle", { class: "module", cx, cy, r: 9 }));
    }
  });
  const explanation = "Each line is the gate from one module's output to another's next input. The heavier it is, the more passes.";
  section("Routes", explanation, html("div", { class: "figure", tabindex: 0 }, figure));
}

function showMap({ data, points, here }) {
  const groups = [...new Set(points.map((point) => point.group))].sort();
  const colour = (group) => COLOURS[groups.indexOf(group) % COLOURS.length];
  const place = ([x, y]) => ({ cx: 15 + 570 * x, cy: 15 + 370 * y });
  const figure = svg("svg", { id: "map", viewBox: "0 0 600 400", role: "img", "aria-label": "t-SNE of the routes" });
  for (const { at, question, group } of points) {
    figure.append(svg("circle", { ...place(at), r: 3.5, fill: colour(group) }, svg("title", {}, question)));
  }
  if (here) figure.append(svg("circle", { class: "here", ...place(here), r: 9 }, svg("title", {}, "This question")));
  const legend = groups.map((group) => {
    const item = html("li", {}, group);
    item.style.setProperty("--colour", colour(group));
    return item;
  });
  const explanation = `t-SNE of the gates for ${points.length} questions of ${data}. Near dots take like routes.`;
  section("Map of routes", explanation + (here ? " The ring is this question." : ""), figure, html("ul", { class: "legend" }, ...legend));
}
