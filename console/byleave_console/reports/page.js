"use strict";
const [filters, search, view, tool, count] = ["filters", "search", "view", "tool", "count"].map((id) =>
  document.getElementById(id),
);
const entries = [...document.querySelectorAll("#timeline > details")];
let texts;

function filter() {
  const needle = search.value.toLowerCase();
  if (needle) texts ??= entries.map((entry) => entry.textContent.toLowerCase());
  let shown = 0;
  entries.forEach((entry, index) => {
    entry.hidden = !(
      (!view.value || entry.classList.contains(view.value)) &&
      (!tool.value || entry.dataset.tool === tool.value) &&
      (!needle || texts[index].includes(needle))
    );
    shown += !entry.hidden;
  });
  count.value = `${shown} of ${entries.length}`;
}

// A link to a call opens it, whatever the filters were hiding.
function reveal(hash) {
  const entry = document.getElementById(hash.slice(1));
  if (!entries.includes(entry)) return;
  if (entry.hidden) {
    search.value = view.value = tool.value = "";
    filter();
  }
  entry.open = true;
}

filters.addEventListener("input", filter);
document.addEventListener("click", (event) => event.target.hash && reveal(event.target.hash));
filters.hidden = false;
filter();
reveal(location.hash);
