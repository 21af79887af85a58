// DOM construction. Strings become text nodes, so a name from a file is never parsed as HTML.

const MAX_TABLE_ROWS = 200;

export function getElement(id) {
  return document.getElementById(id);
}

/** Creates an element. A child may be an array of children, and falsy children are omitted. */
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Replaces the children of the element with an ID. Falsy children are omitted. */
export function setChildren(id, children) {
  getElement(id).replaceChildren(...children.filter(Boolean));
}

export function createParagraph(text, className = "") {
  return createElement("p", { className }, text);
}

/** Formats a value for display. A number that is not an integer is rounded. */
export function formatValue(value, significantDigits = 4) {
  if (typeof value !== "number") return String(value ?? "-");
  if (Number.isInteger(value)) return String(value);
  return String(Number(value.toPrecision(significantDigits)));
}

/** Returns the elements of a titled, scrollable table, or none if `rows` is empty. */
export function createTable(title, rows, columns = Object.keys(rows[0] ?? {})) {
  if (rows.length === 0) return [];
  const headerRow = createRow("th", columns);
  const bodyRows = rows
    .slice(0, MAX_TABLE_ROWS)
    .map((row) => createRow("td", columns.map((column) => formatValue(row[column]))));
  const regionProperties = { className: "scrollable", tabIndex: 0, role: "region", ariaLabel: title };

  const elements = [
    createElement("h3", {}, title),
    createElement("div", regionProperties, createElement("table", {}, headerRow, bodyRows)),
  ];
  if (rows.length > MAX_TABLE_ROWS) {
    elements.push(createParagraph(`The download has all ${rows.length} rows.`));
  }
  return elements;
}

/** Creates a description list from `[term, value]` entries, omitting those without a value. */
export function createDescriptionList(entries) {
  const list = createElement("dl", {});
  for (const [term, value] of entries) {
    if (value) list.append(createElement("dt", {}, term), createElement("dd", {}, value));
  }
  return list;
}

function createRow(cellTag, cells) {
  return createElement("tr", {}, cells.map((cell) => createElement(cellTag, {}, cell)));
}
