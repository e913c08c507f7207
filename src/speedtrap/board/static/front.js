// The front page's search, filters and sorting. Only the rows in view become elements.
"use strict";

const PAGE = 100;
const rows = data("rows");
const section = document.getElementById("problems");
const form = section.querySelector("form");
const [byProblem, byCase] = section.querySelectorAll("table");
const more = section.querySelector(".more");
const headers = [...section.querySelectorAll("[data-sort]")];
const natural = new Intl.Collator("en", { numeric: true }).compare;

const FILTERS = {
  level: (row) => [row.level],
  card: (row) => [row.card],
  language: (row) => row.languages,
  dtype: (row) => row.dtypes,
};
// The rows arrive by level and task, so their index is that order.
const SORTS = {
  level: (it) => it.index,
  task: (it) => it.row.task || null,
  name: (it) => it.row.name,
  best: (it) => it.view.best,
  native: (it) => it.view.native?.[0],
  compiled: (it) => it.view.compiled?.[0],
  kernels: (it) => it.view.kernels,
};
const LARGEST_FIRST = ["native", "compiled", "kernels"];
const DOUBTS = { same: "≈", inconclusive: "?" };

let sort = "level";
let descending = false;
let matches = [];
let table = byProblem;

function speedup(figure, view) {
  if (!figure) return element("td", "n none", "–");
  const [mean, raced, outcome, others] = figure;
  const shown = mean < 0.1 ? mean.toPrecision(2) : mean.toFixed(2);
  const doubt = DOUBTS[outcome] ?? "";
  const marks = view.marks.length && element("small", "caution", view.marks.join(", "));
  const over = element("small", "", count(raced, "case"));
  const rivals = others.length && element("small", "rival", `over ${others.join(", ")}`);
  return element("td", "n", element("span", doubt ? "even" : outcome, `${doubt}${shown}×`), over, rivals, marks);
}

function tableRow({ row, view }) {
  const where = [row.level.replace(/^(?=\d)/, "level "), row.task && `task ${row.task}`].filter(Boolean);
  const problem = element("th", "", link(row.name, row.href, "name"));
  if (row.variant) problem.append(" ", element("span", "tag", row.variant));
  problem.append(element("small", "", row.card), element("small", "narrow", where.join(" · ")));
  problem.scope = "row";
  const best = element("td", view.best ? "wide" : "wide none", view.best ? "" : "none ranked");
  if (view.best) {
    const wins = ` · fastest in ${view.wins} of ${count(view.cases, "case")}`;
    best.append(link(view.best, view.url), element("small", "", view.language + wins));
  }
  const failed = view.failed && element("small", "", `${view.failed} failed`);
  return element(
    "tr",
    "",
    element("td", "wide", row.level ? element("span", "tag", row.level) : "–"),
    element("td", "wide none", row.task || "–"),
    problem,
    best,
    speedup(view.native, view),
    speedup(view.compiled, view),
    element("td", "n wide", view.kernels.toLocaleString("en"), failed),
  );
}

function showMore() {
  const body = table.tBodies[0];
  const from = body.rows.length;
  body.append(...matches.slice(from, from + PAGE).map(table === byCase ? caseRow : tableRow));
  more.hidden = body.rows.length === matches.length;
  section.querySelector("[role=status]").textContent = matches.length
    ? `Showing ${body.rows.length.toLocaleString("en")} of ${count(matches.length, "row")}.`
    : `No ${table === byCase ? "case" : "problem"} matches.`;
}

// A row's figures under the filters. It holds a view for a filter only where that can matter.
function viewOf(row, chosen) {
  const dtype = row.dtypes.length > 1 ? chosen.dtype : "";
  const language = row.languages.length > 1 ? chosen.language : "";
  return row.views.find((view) => view[0] === dtype && view[1] === language)?.[2];
}

function compare(a, b) {
  if (a.key == null || b.key == null) return (a.key == null) - (b.key == null);
  const order = typeof a.key === "string" ? natural(a.key, b.key) : a.key - b.key;
  return descending ? -order : order;
}

function update() {
  const chosen = Object.fromEntries(new FormData(form));
  const typed = chosen.q.toLowerCase().split(/\s+/).filter(Boolean);
  const words = typed.filter((word) => !isShape(word));
  const shapes = [chosen.shape, ...typed.filter(isShape)].map(sizesOf).filter((it) => it.length);
  const filters = Object.keys(FILTERS).filter((name) => chosen[name]);
  matches = [];
  rows.forEach((row, index) => {
    if (!filters.every((name) => FILTERS[name](row).includes(chosen[name]))) return;
    if (words.length) row.text ??= [row.name, row.level, row.task, row.words].join(" ").toLowerCase();
    const view = words.every((word) => row.text.includes(word)) && viewOf(row, chosen);
    if (view) matches.push({ row, view, index, key: SORTS[sort]({ row, view, index }) });
  });
  matches.sort(compare);
  for (const button of headers) {
    const order = descending ? "descending" : "ascending";
    button.parentNode.setAttribute("aria-sort", button.dataset.sort === sort ? order : "none");
  }
  table = shapes.length ? byCase : byProblem;
  if (shapes.length) matches = casesOf(matches, shapes, chosen);
  for (const it of [byProblem, byCase]) {
    it.hidden = it !== table;
    it.tBodies[0].replaceChildren();
  }
  showMore();
}

// The address holds the choices, so that a view can be linked to and survives going back.
function change() {
  update();
  const state = [...new FormData(form), ["sort", (descending ? "-" : "") + sort]];
  history.replaceState(null, "", `#${new URLSearchParams(state.filter(([, value]) => value))}`);
}

function restore() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const field of form.elements) {
    field.value = state.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.value = "";
  }
  const wanted = (state.get("sort") ?? "").match(/^(-?)(\w+)$/);
  if (wanted && Object.hasOwn(SORTS, wanted[2])) [descending, sort] = [!!wanted[1], wanted[2]];
  update();
}

for (const [name, valuesOf] of Object.entries(FILTERS)) {
  const values = [...new Set(rows.flatMap(valuesOf))].filter(Boolean).sort(natural);
  form.elements[name].append(...values.map((value) => new Option(value, value)));
}
for (const button of headers) {
  button.addEventListener("click", () => {
    const wanted = button.dataset.sort;
    descending = wanted === sort ? !descending : LARGEST_FIRST.includes(wanted);
    sort = wanted;
    change();
  });
}
more.addEventListener("click", () => {
  const shown = table.tBodies[0].rows;
  const first = shown.length;
  showMore();
  shown[first].querySelector("a").focus();
});
form.addEventListener("input", change);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", restore);
document.querySelector(".skip").addEventListener("click", (event) => {
  event.preventDefault(); // Following it would replace the choices in the address.
  document.getElementById("main").focus();
});
restore();
section.hidden = false;
