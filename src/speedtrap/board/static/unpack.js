// Replaces a stub by its page, out of the bundle that the stub loads. See bundles.py.
"use strict";

async function unpack(base64) {
  const packed = new Blob([Uint8Array.from(atob(base64), (it) => it.charCodeAt(0))]);
  const stream = packed.stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const text = (part) => new TextDecoder().decode(part);
  const start = bytes.indexOf(10) + 1;
  const places = JSON.parse(text(bytes.subarray(0, start)));
  const file = (url) => bytes.subarray(start).subarray(...places[url]);

  // Some hosts serve a page without its suffix too.
  const own = location.pathname.split("/").slice(-2).join("/").replace(/(\.html)?$/, ".html");
  const page = new DOMParser().parseFromString(text(file(own)), "text/html");
  for (const link of page.querySelectorAll("a[download]")) {
    const url = link.getAttribute("href").replace("../", "");
    if (!Object.hasOwn(places, url)) continue;
    link.href = URL.createObjectURL(new Blob([file(url)], { type: "application/octet-stream" }));
  }
  page.querySelector("[rel=stylesheet]").addEventListener("load", () => {
    document.getElementById(location.hash.slice(1))?.scrollIntoView();
  });
  document.documentElement.replaceWith(page.documentElement);
}
