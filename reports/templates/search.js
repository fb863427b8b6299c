// What the search box means. `findRows` is all that the table needs from here.
const SHAPE = /^\[[\d,\s]*\]$/;
const TERM = /"[^"]+"|(?:[^\s[]|\[[^\]]*\]?)+/g; // quotes and brackets hold their spaces
const FIELD_END = "\u0001";
let searchIndex = null;

function buildSearchIndex() {
  const worded = columns.filter((column) => !column.ranks);
  const fieldsOf = (row) => [
    ...worded.map((column) => cellText(column, row)),
    ...details[row].map(([title, text]) => `${title} ${text}`),
  ];
  const names = columns.filter((column) => column.filter).flatMap((column) => column.texts);
  return { texts: allRows.map((row) => fieldsOf(row).join(FIELD_END)), names: new Set(names.map((name) => name.toLowerCase())) };
}

function asPattern(term) {
  const literal = term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return literal.replace(/,\s*|\s+/g, (gap) => (gap.startsWith(",") ? ",\\s*" : "\\s+"));
}

// So float16 is not found in bfloat16, nor 11 in 311, but Pad is in aclnnConstantPadNd.
function startsWord(text, at) {
  const pair = text.slice(Math.max(at - 1, 0), at + 1);
  return !/[a-z][a-z]|[A-Z][A-Za-z]|\d\d/.test(pair);
}

// A word may be left unfinished, but a number or the name of an operator or dtype is meant whole.
function endOfTerm(term) {
  if (searchIndex.names.has(term.toLowerCase())) return "(?![a-z0-9])";
  return /\d$/.test(term) ? "(?!\\d)" : "";
}

function rowTest(term, isUnfinished) {
  const shapes = columnsByKey.get("shapes");
  if (shapes && SHAPE.test(term)) {
    // Messages give indices in the same brackets, and "=" comes before the value of an attribute.
    const shape = new RegExp(`(?<!=)${asPattern(term)}`);
    return (row) => shape.test(cellText(shapes, row));
  }
  const pattern = new RegExp(asPattern(term) + (isUnfinished ? "" : endOfTerm(term)), "gi");
  return (row) => {
    const text = searchIndex.texts[row];
    for (const match of text.matchAll(pattern)) if (startsWord(text, match.index)) return true;
    return false;
  };
}

// The strictest reading of the query that finds anything, with a note if that is not the query as typed.
function findRows(query) {
  const ids = columnsByKey.get("id");
  const named = ids.texts.indexOf(query);
  if (named >= 0) return { rows: [ids.values.indexOf(named)], note: "" };

  searchIndex ??= buildSearchIndex();
  const terms = query.match(TERM).map((term) => term.replace(/^"(.+)"$/, "$1"));
  const readings = [
    { tests: [rowTest(query)], note: "" },
    { tests: terms.map((term) => rowTest(term)), note: terms.length > 1 ? "with each of the words" : "" },
    { tests: terms.map((term) => rowTest(term, true)), note: "with words that only begin so" },
  ];
  for (const { tests, note } of readings) {
    const rows = allRows.filter((row) => tests.every((test) => test(row)));
    if (rows.length) return { rows, note };
  }
  return { rows: [], note: "" };
}
