// What all pages build their elements with. Text always stays text.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const spoken = (concept) => concept.replaceAll("_", " ");
const percent = (share) => (share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

function button(attributes, action, ...children) {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", action);
  return element;
}
