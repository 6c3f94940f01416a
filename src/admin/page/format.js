// Values as text, and text as elements. page.rs joins the scripts into one module, this one first.

const NONE = "–";
const PLAIN = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);
const count = (n) => (n < 100_000 ? PLAIN : SHORT).format(n);
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

function rate(n) {
  if (n == null) return NONE;
  return n > 0 && n < 9.95 ? n.toFixed(1) : count(n);
}

// Never rounds to none or all, since the exceptions are what an operator looks for.
function percent(ratio, digits = 1) {
  if (!Number.isFinite(ratio)) return NONE;
  const [value, least] = [ratio * 100, 10 ** -digits];
  if (value > 0 && value < least) return `<${least.toFixed(digits)}%`;
  if (value < 100 && value > 100 - least) return `>${(100 - least).toFixed(digits)}%`;
  return `${value.toFixed(value % 100 === 0 ? 0 : digits)}%`;
}

function duration(seconds) {
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min` : `${Math.floor(seconds)} s`;
}

function milliseconds(ms) {
  if (ms == null) return NONE;
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 600_000 ? `${Number((ms / 1000).toFixed(1))} s` : duration(ms / 1000);
}

function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Control characters in a name could hide or reorder the text around them.
function printable(text) {
  const escaped = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return String(text).replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => (c === "\n" ? c : escaped(c)));
}

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child != null && child !== false)
    .map((child) => (child instanceof Node ? child : new Text(printable(child))));

// All data enters the page here, as text nodes and attribute values.
function build(element, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  // The content security policy forbids the attribute, but not this.
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...nodes(children));
  return element;
}

const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);

// Leaves alone what has not changed, so that tooltips stay open and alerts are announced once.
function fill(target, ...children) {
  const [fresh, old] = [nodes(children), target.childNodes];
  if (fresh.length !== old.length) return target.replaceChildren(...fresh);
  fresh.forEach((node, at) => {
    if (node.isEqualNode(old[at])) return;
    const isSameShell = node instanceof Element && node.cloneNode().isEqualNode(old[at].cloneNode());
    if (isSameShell) fill(old[at], ...node.childNodes);
    else old[at].replaceWith(node);
  });
}

const coloured = (colour) => ({ "--colour": `var(--${colour})` });
const key = (colour, label) => html("span", { class: "key", style: coloured(colour) }, label);
