// Finding and marking what a person typed or pasted.

const MOST_MARKS = 500;
/** A longer pattern is more than some browsers compile. */
const LONGEST_QUERY = 1000;

/** White space is optional between words and around JSON's punctuation, since details show JSON
 * indented and a search box drops line ends.
 * @param {string} typed @returns {?RegExp} */
function queryOf(typed) {
  const words = typed.slice(0, LONGEST_QUERY).match(/[{}[\],:]|[^\s{}[\],:]+/g);
  return words && new RegExp(words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("\\s*"), "i");
}

/** @param {string} text @param {?RegExp} query @returns {(Node|string)[]} */
function marked(text, query) {
  const pieces = [];
  let end = 0;
  for (const match of query ? text.matchAll(new RegExp(query, "gi")) : []) {
    pieces.push(text.slice(end, match.index), element("mark", "", match[0]));
    end = match.index + match[0].length;
    if (pieces.length >= 2 * MOST_MARKS) break;
  }
  return [...pieces, text.slice(end)];
}

/** One line of `text`, from just before any match. @param {string} text @param {?RegExp} query */
function excerpt(text, query) {
  const start = query ? Math.max(0, text.search(query) - 12) : 0;
  return [start ? "…" : "", ...marked(text.slice(start, start + 200), query)];
}
