// The address holds the whole state of the table, as in #cases?op=aclnnAdd&search=tail&sort=-max_abs&page=2.
// It stands after the "#", so that no change of it loads the page again or reaches a server.
function readAddress(hash = location.hash) {
  const [, place, query] = hash.match(/^#?([^?]*)\??(.*)$/);
  return { place, view: new URLSearchParams(query) };
}

function addressOf(place, view) {
  const query = String(view);
  return query ? `#${place}?${query}` : `#${place}`;
}

function goTo(place, view, { replace = false } = {}) {
  const address = addressOf(place, view);
  if (replace || address === location.hash) history.replaceState("visited", "", address);
  else history.pushState("visited", "", address);
  showView(view);
}

// An empty value removes a setting. Whatever changes the rows starts again at their first page.
function changeView(settings, options) {
  const { view } = readAddress();
  view.delete("page");
  for (const [key, value] of Object.entries(settings)) {
    if (value) view.set(key, value);
    else view.delete(key);
  }
  goTo("cases", view, options);
}

function scrollToPlace(place) {
  document.getElementById(place)?.scrollIntoView();
}

// On opening, reloading, Back and Forward. Where the reader has been before, the browser restores the scrolling.
function followAddress() {
  const { place, view } = readAddress();
  showView(view);
  if (history.state === null) scrollToPlace(place);
  history.replaceState("visited", "");
}

function followLink(event) {
  const href = event.target.closest("a[href^='#']")?.getAttribute("href");
  if (!href || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // A link to a section keeps the filters.
  const { place, view } = readAddress(href);
  goTo(place, href.includes("?") ? view : readAddress().view);
  scrollToPlace(place);
}
