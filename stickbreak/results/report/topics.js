// Shows one topic at a time. Without scripts the page lists them all, and the links still work.
const links = [...document.querySelectorAll("nav a")];
const panels = links.map((link) => document.querySelector(link.hash));
const search = document.getElementById("search");

function show(chosen) {
  links.forEach((link, position) => {
    panels[position].hidden = link !== chosen;
    link.ariaCurrent = link === chosen ? "true" : null;
  });
}

function showAddressed() {
  show(links.find((link) => link.hash === location.hash) ?? links[0]);
}

function filter() {
  const query = search.value.trim().toLowerCase();
  links.forEach((link, position) => {
    for (const word of panels[position].querySelectorAll(".word")) {
      word.classList.toggle("match", query !== "" && word.textContent.toLowerCase().includes(query));
    }
    link.hidden = query !== "" && !panels[position].querySelector(".match");
  });
  const matches = links.filter((link) => !link.hidden);
  document.getElementById("no-match").hidden = matches.length > 0;
  if (matches.length > 0 && !matches.some((link) => link.ariaCurrent)) show(matches[0]);
}

search.hidden = false;
search.addEventListener("input", filter);
links.forEach((link) => link.addEventListener("click", () => show(link)));
addEventListener("hashchange", showAddressed);
showAddressed();
