// The table of cases. Only one page of rows is ever in the document, and text enters it only as text nodes.
const PAGE_SIZE = 50;
const { columns, details, reruns } = JSON.parse(document.getElementById("case-data").textContent);
const columnsByKey = new Map(columns.map((column) => [column.key, column]));
const visible = columns.filter((column) => column.style !== "hidden");
const allRows = details.map((_, row) => row);
const section = document.getElementById("cases");
const search = document.getElementById("search");
const body = section.querySelector("tbody");
const dropdowns = new Map();
const headings = new Map();
let shownPage = 1;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function button(className, label, onClick) {
  const node = element("button", className, label);
  node.addEventListener("click", onClick);
  return node;
}

function cellText(column, row) {
  return column.texts[column.values[row]];
}

function grouped(number) {
  return number.toLocaleString("en-US");
}

function showView(view) {
  const query = (view.get("search") ?? "").trim();
  const found = query ? findRows(query) : { rows: allRows, note: "" };
  const filters = columns.filter((column) => view.has(column.key));
  let rows = found.rows;
  for (const column of filters) {
    const codes = view.getAll(column.key).map((text) => column.texts.indexOf(text));
    rows = rows.filter((row) => codes.includes(column.values[row]));
  }
  section.classList.toggle("filtered", Boolean(query) || filters.length > 0);
  showControls(view, filters);
  showRows(sorted(rows, view.get("sort") ?? ""), Number.parseInt(view.get("page"), 10) || 1, found.note);
}

// `sort` is a column's key, after a minus for descending order.
function sorted(rows, sort) {
  const column = columnsByKey.get(sort.replace(/^-/, ""));
  if (!column) return rows;
  // Texts are numbered in their sorted order, so every column sorts by number. Blanks go last.
  const order = column.ranks ?? column.values;
  const hasBlanks = Boolean(column.ranks) || column.texts[0] === "";
  const isBlank = (row) => Number(hasBlanks && order[row] === 0);
  const sign = sort.startsWith("-") ? -1 : 1;
  return [...rows].sort((a, b) => isBlank(a) - isBlank(b) || sign * (order[a] - order[b]));
}

// Every filter in force can be seen and taken off: in its dropdown if that can show it, or else as a chip.
function showControls(view, filters) {
  search.value = view.get("search") ?? "";
  for (const [column, dropdown] of dropdowns) {
    const wanted = view.getAll(column.key);
    const isOffered = wanted.length === 1 && column.texts.includes(wanted[0]);
    dropdown.value = isOffered ? wanted[0] : "";
    dropdown.classList.toggle("set", dropdown.value !== "");
  }
  const chips = filters.filter((column) => !dropdowns.get(column)?.value).map((column) => {
    const texts = view.getAll(column.key).map((text) => text || "none");
    return button("chip", `${column.title}: ${texts.join(" or ")}`, () => changeView({ [column.key]: "" }));
  });
  document.getElementById("chips").replaceChildren(...chips);
  for (const [column, heading] of headings) {
    const directions = new Map([[column.key, "ascending"], [`-${column.key}`, "descending"]]);
    heading.setAttribute("aria-sort", directions.get(view.get("sort")) ?? "none");
  }
}

function showRows(rows, page, note) {
  const lastPage = Math.max(Math.ceil(rows.length / PAGE_SIZE), 1);
  shownPage = Math.min(Math.max(page, 1), lastPage);
  const start = (shownPage - 1) * PAGE_SIZE;
  const onPage = rows.slice(start, start + PAGE_SIZE);
  const range = `${grouped(start + 1)} to ${grouped(start + onPage.length)} of ${grouped(rows.length)}`;
  body.replaceChildren(...onPage.map(caseRow));
  body.closest(".scroll").scrollTop = 0;
  document.getElementById("shown").textContent = rows.length ? range : "No case matches";
  document.getElementById("found").textContent = `${grouped(rows.length)} of ${grouped(allRows.length)} ${note}`;
  document.getElementById("previous").disabled = shownPage === 1;
  document.getElementById("next").disabled = shownPage === lastPage;
  if (rows.length === 1) toggleDetails(body.firstChild, rows[0]);
}

function turnPage(step) {
  changeView({ page: shownPage + step });
  scrollToPlace("cases");
}

function caseCell(column, row) {
  const text = cellText(column, row);
  if (column.style === "badge") return element("td", "tight", element("span", `badge ${text}`, text.replaceAll("_", " ")));
  // An id wraps after its slashes, rather than inside a word.
  const pieces = column.style === "id" ? text.split(/(?<=\/)/).flatMap((piece) => [piece, element("wbr")]) : [text];
  const cell = element("td", column.style, ...pieces);
  cell.dataset.column = column.key;
  return cell;
}

function caseRow(row) {
  const line = element("tr", "case", ...visible.map((column) => caseCell(column, row)));
  line.tabIndex = 0;
  line.addEventListener("click", () => toggleDetails(line, row));
  line.addEventListener("keydown", (event) => {
    if (event.key === "Enter") toggleDetails(line, row);
  });
  return line;
}

function toggleDetails(line, row) {
  const wasOpen = line.getAttribute("aria-expanded") === "true";
  line.setAttribute("aria-expanded", String(!wasOpen));
  if (wasOpen) line.nextSibling.remove();
  else line.after(detailRow(row));
}

function detailRow(row) {
  const id = cellText(columnsByKey.get("id"), row);
  const facts = columns
    .filter((column) => column.style === "hidden" && cellText(column, row))
    .map((column) => `${column.title}: ${cellText(column, row)} · `);
  const link = element("a", "", "Link to this case");
  link.href = addressOf("cases", new URLSearchParams({ id }));
  const cell = element("td", "", element("small", "", ...facts, link));
  cell.colSpan = visible.length;
  for (const [title, text, map] of details[row]) {
    cell.append(element("h4", "", title), element("pre", "", text));
    if (map) cell.append(errorMap(map));
  }
  const command = reruns.forms[reruns.values[row]].join(id);
  if (command) cell.append(element("h4", "", "rerun"), copyable(command));
  return element("tr", "detail", cell);
}

// navigator.clipboard exists only under https, and many CI servers use http. Copying a selection works everywhere.
function copyable(command) {
  const text = element("pre", "", command);
  const copy = button("copy", "Copy", () => {
    getSelection().selectAllChildren(text);
    copy.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  });
  return element("div", "command", text, copy);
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
  figure.querySelector("figcaption").textContent = `${grouped(rows)} × ${grouped(width)}`;
  return figure;
}

function addDropdown(column) {
  const options = column.texts.filter(Boolean).map((text) => new Option(text, text));
  const dropdown = element("select", "", new Option(`${column.title}: all`, ""), ...options);
  dropdown.name = column.key;
  dropdown.setAttribute("autocomplete", "off"); // or the browser puts back its own idea of it after Back
  dropdown.setAttribute("aria-label", column.title);
  dropdown.addEventListener("change", () => changeView({ [column.key]: dropdown.value }));
  dropdowns.set(column, dropdown);
  document.getElementById("clear").before(dropdown);
}

function addHeading(column) {
  const heading = element("th", column.ranks ? "number" : "", element("button", "", column.title));
  const [first, second] = column.ranks ? [`-${column.key}`, column.key] : [column.key, `-${column.key}`];
  heading.addEventListener("click", () => {
    changeView({ sort: readAddress().view.get("sort") === first ? second : first });
    scrollToPlace("cases");
  });
  headings.set(column, heading);
  section.querySelector("thead tr").append(heading);
}

// What is folded away on the screen belongs on paper, unless it is folded for having nothing to say.
function unfoldForPrinting() {
  const folds = document.querySelectorAll("details:not([open], .uneventful)");
  for (const fold of folds) fold.open = true;
  window.addEventListener("afterprint", () => folds.forEach((fold) => fold.removeAttribute("open")), { once: true });
}

columns.filter((column) => column.filter && column.texts.some(Boolean)).forEach(addDropdown);
visible.forEach(addHeading);
// Back undoes a whole search, and not one letter of it.
search.addEventListener("input", () => changeView({ search: search.value }, { replace: readAddress().view.has("search") }));
document.getElementById("clear").addEventListener("click", () => goTo("cases", new URLSearchParams()));
document.getElementById("previous").addEventListener("click", () => turnPage(-1));
document.getElementById("next").addEventListener("click", () => turnPage(1));
document.addEventListener("click", followLink);
window.addEventListener("popstate", followAddress);
window.addEventListener("beforeprint", unfoldForPrinting);
followAddress();
