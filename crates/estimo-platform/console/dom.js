// Elements, formats and requests. Text reaches the page only as text nodes.

const SVG_TAGS = new Set(["svg", "g", "line", "path", "circle", "text"]);
/** The project that the page shows. */
let project = null;
const inProject = (path) => `/v1/projects/${encodeURIComponent(project)}${path}`;

/** `name` is a tag, with any classes after dots. */
function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (key === "color") node.style.color = value;
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const shownBy = new WeakMap();

/** Draws again only if `data` has changed, and leaves the keyboard where it was. */
function redraw(node, data, draw) {
  const text = JSON.stringify(data);
  if (shownBy.get(node) === text) return;
  shownBy.set(node, text);
  const focused = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...present([draw()]));
  if (focused) node.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

const route = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
const link = (text, ...parts) => h("a", { href: route(...parts), "data-key": route(...parts) }, text);
const card = (title, ...children) => h("section.card", {}, h("h2", {}, title), children);
const empty = (...text) => h("div.card.empty", {}, text);
const sentence = (word) => word[0] + word.slice(1).toLowerCase().replaceAll("_", " ");
const badge = (state = "DAMAGED") => h(`span.state.${state.toLowerCase()}`, {}, sentence(state));
const labels = (all) => Object.entries(all ?? {}).map(([key, value]) => h("span.label", {}, `${key}=${value}`));
const facts = (pairs) => h("dl", {}, pairs.filter(([, value]) => present([value]).length).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
const lastPart = (name) => name.split("/").at(-1);

function table(titles, rows) {
  const cell = (content) => (content?.tagName === "TD" ? content : h("td", {}, content));
  const head = h("tr", {}, titles.map((title) => (title?.tagName === "TH" ? title : h("th", { scope: "col" }, title))));
  return h("div.card.flush", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, rows.map((row) => h("tr", {}, row.map(cell))))));
}

function number(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1e5 ? value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 }) : String(Number(value.toPrecision(5)));
}

const bytes = (count) => (count >= 1e9 ? `${Number((count / 1e9).toPrecision(3))} GB` : `${Number((count / 1e6).toPrecision(3))} MB`);
const moment = (time) => time && new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

function span(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const duration = ({ startTime, endTime }) => startTime && span(Math.max(0, ((endTime ? new Date(endTime) : Date.now()) - new Date(startTime)) / 1000));

/** The token goes in a header and never in a cookie, so that no other site's page can have it sent. */
async function request(path, { query, body } = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const answer = await fetch(`${path}?${new URLSearchParams({ ...query, project })}`, { method: body ? "POST" : "GET", headers, body });
  // A graph's answers may hold NaN and Infinity, which are not JSON.
  const text = (await answer.text()).replace(/"(?:[^"\\]|\\.)*"|-?Infinity|NaN/g, (found) => (found[0] === '"' ? found : `"${found}"`));
  const value = JSON.parse(text);
  if (!answer.ok) throw Object.assign(new Error(value.error?.message), { status: answer.status });
  return value;
}

async function listAll(path, key) {
  const all = [];
  for (let pageToken = ""; pageToken !== undefined; ) {
    const page = await request(path, { query: { pageToken } });
    all.push(...(page[key] ?? []));
    pageToken = page.nextPageToken;
  }
  return all;
}

/** Makes a function that drops an answer if a later request has been made. */
function newestOnly() {
  let count = 0;
  return async (answer, use) => {
    const own = ++count;
    const value = await answer;
    if (own === count) use(value);
  };
}
