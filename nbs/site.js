// What the site needs beyond Quarto's own scripts. site.scss has the styles.

// A query's words are matched one by one, so that "save model" finds "Save a model".
Fuse.config.useExtendedSearch = true;

// Fuse matches inside words, so "SCM" would find every page about ASCM first. Headings that have the query's own words
// go before the rest, after any entry of the reference with that very name, as "epochs (ACatClassifier)" is for "epochs".
const fuzzySearch = Fuse.prototype.search;
Fuse.prototype.search = function (query, { limit }) {
  const words = (text) => text.toLowerCase().match(/\w+/g) ?? [];
  const rank = ({ item }) => {
    const heading = item.section || item.title;
    if (item.href.startsWith("reference") && heading.replace(/ ?\(.*\)$/, "") === query) return 0;
    return words(query).every((word) => words(heading).includes(word)) ? 1 : 2;
  };
  return fuzzySearch.call(this, query).sort((a, b) => rank(a) - rank(b)).slice(0, limit);
};

// A figure stays on one line with its spread or interval, and a sentence gets room to wrap in.
function classifyCells(table) {
  for (const cell of table.querySelectorAll("tbody td, tbody th")) {
    const text = cell.textContent.trim();
    if (text.length > 24 && text.includes(" ")) cell.classList.add("sentence");
    else if (/\d/.test(text) && !/[a-z]{3}/i.test(text)) cell.classList.add("number");
  }
}

// The first row's cells that name it: a pandas index, or else the first and any words that it takes to tell rows apart.
function namingCells(table) {
  const rows = [...table.tBodies[0].rows].map((row) => [...row.cells]);
  const index = rows[0].filter((cell) => cell.tagName === "TH");
  if (index.length) return index;
  const names = (count) => new Set(rows.map((row) => row.slice(0, count).map((cell) => cell.textContent).join("|")));
  const hasWords = (column) => rows.every((row) => row[column] && !row[column].classList.contains("number"));
  let count = 1;
  while (names(count).size < rows.length && hasWords(count)) count++;
  return rows[0].slice(0, count);
}

// In a table that scrolls, those columns stay in place: the first, and as many more as leave room.
function pinRowNames(table) {
  const cells = [...table.querySelectorAll("th, td")];
  cells.forEach((cell) => cell.classList.remove("row-name"));
  if (table.scrollWidth <= table.clientWidth) return;
  const origin = table.getBoundingClientRect().left - table.scrollLeft;
  const boxes = new Map(cells.map((cell) => [cell, cell.getBoundingClientRect()]));
  const right = (cell) => boxes.get(cell).right - origin;
  const [first, ...others] = namingCells(table);
  const names = [first, ...others.filter((cell) => right(cell) < 0.6 * table.clientWidth)];
  for (const cell of cells.filter((cell) => right(cell) <= right(names.at(-1)) + 1)) {
    cell.classList.add("row-name");
    cell.style.left = `${boxes.get(cell).left - origin}px`;
  }
}

// A picture opens over the page, wider than a phone so that its legend can be read. A tap or Escape closes it.
function enlarge(image) {
  const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged" });
  const copy = Object.assign(new Image(), { src: image.src, alt: image.alt });
  copy.style.width = `${Math.max(800, Math.min(2 * image.width, document.documentElement.clientWidth - 20))}px`;
  dialog.append(copy);
  dialog.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

const resized = new ResizeObserver((entries) => entries.forEach((entry) => pinRowNames(entry.target)));
for (const table of document.querySelectorAll("main table:has(tbody tr)")) {
  classifyCells(table);
  resized.observe(table);
}
for (const image of document.querySelectorAll("main img")) {
  image.tabIndex = 0;
  image.addEventListener("click", () => enlarge(image));
  image.addEventListener("keydown", (event) => event.key === "Enter" && enlarge(image));
}
