"use strict";
// Sorting and filtering work on arrays, and only a page of rows is ever in the document.
const PAGE_SIZE = 200;
const columns = JSON.parse(document.getElementById("columns").textContent);
const [head, body, search, count, more] = ["thead", "tbody", "#search", "#count", "#more"].map(
  (selector) => document.querySelector(`#all ${selector}`),
);
const collator = new Intl.Collator("en", { numeric: true });
const toNumber = (text) => parseFloat(text.replaceAll(",", ""));
const order = columns[0].cells.map((_, row) => row);
let shown = PAGE_SIZE;

function appendElement(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function createFilter(column) {
  const query = column.input.value.trim().toLowerCase();
  const bound = column.numeric && query.match(/^(<?)(>?)(=?)\s*([-+.\d].*)$/);
  if (!bound || bound[4] === query) return (row) => column.lower[row].includes(query);
  const [, below, above, equal] = bound;
  const limit = toNumber(bound[4]);
  return (row) => {
    const value = column.values[row];
    return (below && value < limit) || (above && value > limit) || (equal && value === limit);
  };
}

function renderRows(rowsToShow = PAGE_SIZE) {
  shown = rowsToShow;
  const predicates = columns.map(createFilter);
  for (const word of search.value.toLowerCase().split(/\s+/)) {
    predicates.push((row) => columns.some((column) => column.lower[row].includes(word)));
  }
  const rows = order.filter((row) => predicates.every((predicate) => predicate(row)));
  body.replaceChildren();
  for (const row of rows.slice(0, shown)) {
    const line = appendElement(body, "tr");
    for (const { cells, className } of columns) {
      appendElement(line, "td", { textContent: cells[row], className });
    }
  }
  count.value = `${rows.length} of ${order.length} rows`;
  more.hidden = rows.length <= shown;
}

function sortBy({ cells, values, numeric, header }) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const column of columns) column.header.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = numeric
    ? (a, b) => values[a] - values[b]
    : (a, b) => collator.compare(cells[a], cells[b]);
  // Empty cells go last in both directions.
  order.sort((a, b) => !cells[a] - !cells[b] || sign * compare(a, b) || 0);
  renderRows();
}

const [titles, filters] = [appendElement(head, "tr"), appendElement(head, "tr")];
for (const column of columns) {
  column.lower = column.cells.map((cell) => cell.toLowerCase());
  column.values = column.cells.map(toNumber);
  column.className = column.numeric ? "n" : "";
  column.header = appendElement(titles, "th", { className: column.className });
  appendElement(column.header, "button", { textContent: column.title, onclick: () => sortBy(column) });
  column.input = appendElement(appendElement(filters, "td"), "input", {
    size: 1,
    ariaLabel: `Filter ${column.title}`,
    oninput: () => renderRows(),
  });
}
search.oninput = () => renderRows();
more.onclick = () => renderRows(shown * 4);
renderRows();
