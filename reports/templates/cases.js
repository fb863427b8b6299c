"use strict";
// The table of cases. Only one page of rows is ever in the document, and text enters it only as text nodes.
const PAGE_SIZE = 50;
const { columns, details } = JSON.parse(document.getElementById("case-data").textContent);
const section = document.getElementById("cases");
const search = document.getElementById("search");
const body = section.querySelector("tbody");
const visible = columns.filter((column) => column.style !== "hidden");
const selects = new Map();
const state = { rows: [], page: 0, sort: null, descending: false };
let haystack = null;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function cellText(column, row) {
  const value = column.values[row];
  if (column.texts) return column.texts[value];
  if (value === null) return "";
  if (value >= 1e308) return "inf";
  if (column.style === "share") return value < 9.99 ? `${short(value * 100)}%` : `${short(value)}×`;
  return short(value);
}

function short(value) {
  return value !== 0 && (value < 1e-3 || value >= 1e5) ? value.toExponential(2) : String(Number(value.toPrecision(3)));
}

function searchable() {
  const texts = columns.filter((column) => column.texts);
  haystack ??= details.map((blocks, row) =>
    [...texts.map((column) => cellText(column, row)), ...blocks.map(([title, text]) => (title === "rerun" ? "" : `${title} ${text}`))]
      .join("\n")
      .toLowerCase());
  return haystack;
}

function update() {
  let rows = details.map((_, row) => row);
  for (const [column, select] of selects) {
    select.classList.toggle("set", select.value !== "");
    const code = Number(select.value);
    if (select.value !== "") rows = rows.filter((row) => column.values[row] === code);
  }
  for (const word of search.value.toLowerCase().split(/\s+/).filter(Boolean)) {
    const texts = searchable();
    rows = rows.filter((row) => texts[row].includes(word));
  }
  if (state.sort) {
    // Texts are numbered in their sorted order, so every column sorts by number. Blanks go last.
    const { values } = state.sort;
    const sign = state.descending ? -1 : 1;
    rows.sort((a, b) => (values[a] === null) - (values[b] === null) || sign * (values[a] - values[b]));
  }
  state.rows = rows;
  showPage(0);
}

function showPage(page) {
  state.page = page;
  const start = page * PAGE_SIZE;
  const rows = state.rows.slice(start, start + PAGE_SIZE);
  const count = (number) => number.toLocaleString("en-US");
  body.replaceChildren(...rows.map(caseRow));
  document.getElementById("shown").textContent = rows.length
    ? `${count(start + 1)} to ${count(start + rows.length)} of ${count(state.rows.length)}`
    : "No case matches";
  document.getElementById("previous").disabled = page === 0;
  document.getElementById("next").disabled = start + PAGE_SIZE >= state.rows.length;
  if (state.rows.length === 1) body.firstChild.click();
}

function caseRow(row) {
  const line = element("tr", "case", ...visible.map((column) => {
    const text = cellText(column, row);
    if (column.style !== "badge") return element("td", column.style, text);
    return element("td", "", element("span", `badge ${text}`, text.replaceAll("_", " ")));
  }));
  line.tabIndex = 0;
  line.addEventListener("keydown", (event) => event.key === "Enter" && line.click());
  line.addEventListener("click", () => {
    const open = line.getAttribute("aria-expanded") === "true";
    line.setAttribute("aria-expanded", String(!open));
    if (open) line.nextSibling.remove();
    else line.after(detailRow(row));
  });
  return line;
}

function detailRow(row) {
  const facts = columns
    .filter((column) => column.style === "hidden" && cellText(column, row))
    .map((column) => `${column.title}: ${cellText(column, row)}`);
  const cell = element("td", "", element("small", "", facts.join(" · ")));
  cell.colSpan = visible.length;
  for (const [title, text, map] of details[row]) {
    cell.append(element("h4", "", title), element("pre", "", text));
    if (map) cell.append(errorMap(map));
  }
  return element("tr", "detail", cell);
}

function errorMap({ rows, columns: width, cells }) {
  const figure = document.getElementById("map-template").content.firstElementChild.cloneNode(true);
  const svg = figure.querySelector("svg");
  const model = svg.querySelector("rect");
  svg.setAttribute("viewBox", `0 0 ${Math.max(1, ...cells.map((line) => line.length))} ${cells.length || 1}`);
  svg.replaceChildren();
  cells.forEach((line, y) => [...line].forEach((level, x) => {
    if (!/[1-9]/.test(level)) return;
    const rect = svg.appendChild(model.cloneNode());
    for (const [name, value] of Object.entries({ x, y, opacity: 0.37 + 0.07 * level })) rect.setAttribute(name, value);
  }));
  figure.querySelector("figcaption").textContent = `${rows.toLocaleString("en-US")} × ${width.toLocaleString("en-US")}`;
  return figure;
}

// `wanted` maps a column's key to its text, and "search" to words.
function setFilters(wanted) {
  search.value = (wanted.search ?? "").replace(/\s/g, " ");
  for (const [column, select] of selects) {
    select.value = column.key in wanted ? String(column.texts.indexOf(wanted[column.key])) : "";
  }
  update();
}

for (const column of columns.filter((column) => column.filter && column.texts.some(Boolean))) {
  const select = element("select", "", new Option(`${column.title}: all`, ""));
  column.texts.forEach((text, code) => text && select.append(new Option(text, code)));
  select.name = column.key;
  select.setAttribute("aria-label", column.title);
  select.addEventListener("change", update);
  selects.set(column, select);
  document.getElementById("clear").before(select);
}
for (const column of visible) {
  const head = element("th", column.texts ? "" : "number", element("button", "", column.title));
  head.addEventListener("click", () => {
    state.descending = state.sort === column ? !state.descending : !column.texts;
    state.sort = column;
    for (const other of head.parentNode.children) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    update();
  });
  section.querySelector("thead tr").append(head);
}
search.addEventListener("input", update);
document.getElementById("clear").addEventListener("click", () => setFilters({}));
document.getElementById("previous").addEventListener("click", () => showPage(state.page - 1));
document.getElementById("next").addEventListener("click", () => showPage(state.page + 1));
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-filter]");
  if (link) setFilters(JSON.parse(link.dataset.filter));
});
// What is folded away on the screen belongs on a page that is signed.
window.addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((fold) => (fold.open = true)));
update();
