// The front page's search by shape: a row for each case, with its languages side by side.
"use strict";

let cases; // Those of each of the front page's rows. They are read when first needed.

const isShape = (word) => /^(\d+|\?)([x×](\d+|\?))+$/.test(word);
const sizesOf = (text) => text.match(/\d+|\?/g) ?? [];

// Whether these sizes stand in the shape, one after the other. A question mark is any size.
function holds(shape, sizes) {
  const fits = (start) => sizes.every((it, at) => it === "?" || Number(it) === shape[start + at]);
  return shape.some((_, start) => start + sizes.length <= shape.length && fits(start));
}

// `matches` are the problems that the search and the other filters leave.
function casesOf(matches, shapes, chosen) {
  cases ??= data("cases");
  const wanted = (it) =>
    shapes.every((sizes) => holds(it.shape, sizes)) &&
    (!chosen.dtype || it.dtype === chosen.dtype) &&
    (!chosen.language || it.fastest.some(([language]) => language === chosen.language));
  return matches.flatMap(({ row, index }) => cases[index].filter(wanted).map((it) => ({ row, it })));
}

function caseRow({ row, it }) {
  const name = link("", it.url, "name sizes");
  for (const part of it.label.split(/(?<=×)/)) name.append(part, element("wbr"));
  const place = element("small", "", [row.name, row.card, it.regime].join(" · "));
  const heading = element("th", "", name, place, it.mark && element("small", "caution", it.mark));
  heading.scope = "row";
  const items = it.fastest.map(([language, kernel, time, url, mark]) => {
    const parts = [element("small", "", language), element("b", "", time), link(kernel, url)];
    return element("li", "", ...parts, mark && element("small", "caution", mark));
  });
  return element("tr", "", heading, element("td", "", element("ul", "languages", ...items)));
}
