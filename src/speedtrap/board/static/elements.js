// What the front page's scripts share. Text from records is only ever set as text.
"use strict";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child));
  return made;
}

const link = (text, href, className) => Object.assign(element("a", className, text), { href });
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const data = (id) => JSON.parse(document.getElementById(id).textContent);
