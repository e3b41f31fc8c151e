// Shows the warnings of the replies that are on the page, each one once.

/** @import { Notice } from "./replies.js" */
import { element, find } from "./dom.js";

const list = find("#warnings", HTMLElement);

/** @type {Map<object, Notice[]>} */
const bySource = new Map();

/**
 * @param {object} source Its earlier warnings are replaced.
 * @param {Notice[]} [warnings]
 */
export function showWarnings(source, warnings = []) {
	// The page chooses its own windows, so it has no use for advice on them.
	bySource.set(
		source,
		warnings.filter(({ code }) => code !== "outside_data"),
	);
	const messages = [...new Set([...bySource.values()].flat().map((warning) => warning.message))].sort();
	if (messages.join("") === list.textContent) return;
	list.replaceChildren(...messages.map((message) => element("p", { className: "notice" }, message)));
}
