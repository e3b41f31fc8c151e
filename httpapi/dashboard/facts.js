// Draws the Health view's cards, which are drawn anew from each status.

/** @import { Card } from "./card.js" */
import { element, find } from "./dom.js";

/** @typedef {"good" | "warn" | "bad"} Tone */
/** @typedef {{name: string, value: string, note: string, tone?: Tone, share?: number}} Fact */

/** As in the alert rules of docs/monitoring.md. */
export const nearlyFull = 0.8;
/** A fact whose note has more characters than this takes a whole row. */
const longNote = 80;

/**
 * @param {Card} card
 * @param {Fact[]} facts
 */
export function drawFacts(card, facts) {
	const rows = facts.map(({ name, value, note, tone = "", share }) =>
		element(
			"div",
			{ className: note.length > longNote ? "wide" : "" },
			element("dt", {}, name),
			element("dd", { className: `value ${tone}` }, value),
			...(share === undefined
				? []
				: [element("dd", {}, element("meter", { value: share, high: nearlyFull, ariaLabel: name }))]),
			element("dd", { className: "note" }, note),
		),
	);
	drawRows(find("dl", HTMLElement, card.root), rows);
	card.showContent();
}

/**
 * Replaces only what has changed, so that the rest can be selected and copied.
 * @param {HTMLElement} list
 * @param {HTMLElement[]} rows
 */
export function drawRows(list, rows) {
	rows.forEach((row, i) => {
		const old = list.children[i];
		if (!old) list.append(row);
		else if (!old.isEqualNode(row)) old.replaceWith(row);
	});
	while (list.children.length > rows.length) list.lastElementChild?.remove();
}
