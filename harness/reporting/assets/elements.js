// Strings become text nodes, never markup, so users' names and answers stay text.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const card = (id, title, about, ...content) =>
  h("section", { id }, h("h2", {}, title), about && h("p", { class: "about" }, about), content);

const grid = (kind, head, body) => h("div", { class: "scroll" }, h("table", { class: kind }, h("thead", {}, head), body));

const choice = (label, chosen, onclick) => h("button", { "aria-pressed": chosen, onclick }, label);

const thousands = (n) => n.toLocaleString("en");

// Round ticks that enclose the values, and where a value lies between the outer two, from 0 to 1.
function scale(values, steps = 5) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = (high - low || Math.abs(high) || 1) / steps;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1);
  return {
    ticks: Array.from({ length: count + 1 }, (_, i) => +((first + i) * step).toPrecision(10)),
    at: (value) => (value / step - first) / count,
  };
}
