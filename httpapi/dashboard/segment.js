// Builds the segment behind a figure, as docs/engagement.md gives them, and puts one into words.

import { chosenGroups } from "./filters.js";
import { plural, span } from "./format.js";
import { addDays, clockMinute, dateOf, dateRange, fullDate, isDate, keepMs, later } from "./time.js";

/**
 * @typedef {object} Term
 * @property {string} event
 * @property {string} [from]
 * @property {string} [to]
 * @property {string} [last]
 * @property {boolean} [connected] In place of a window, and only in a segment's one term.
 * @property {number} [min_days]
 * @property {number} [min_weeks]
 * @property {number} [min_months]
 */

/** @typedef {{all: Term[], none: Term[]}} Segment */

/**
 * @param {Term[]} all
 * @param {Term[]} [none]
 * @returns {Segment | undefined} Undefined if nobody can be in it.
 */
export function segmentOf(all, none = []) {
	const isEmpty = (/** @type {Term} */ { from, to }) => from !== undefined && to !== undefined && from >= to;
	return all.some(isEmpty) ? undefined : { all, none: none.filter((term) => !isEmpty(term)) };
}

/**
 * Returns a maker of terms of whole days. None starts before the first date, since earlier ones may have expired.
 * @param {string} event
 * @param {string} first
 * @returns {(from: string, to: string) => Term}
 */
export function termsSince(event, first) {
	return (from, to) => ({ event, from: later(first, dateOf(from)), to: dateOf(to) });
}

/**
 * Returns a segment without its dates before the first, or undefined if it then has nobody.
 * @param {Segment} segment
 * @param {string} first
 */
export function segmentSince({ all, none }, first) {
	const cut = (/** @type {Term} */ term) =>
		term.from && isDate(term.from) ? { ...term, from: later(first, term.from) } : term;
	return segmentOf(all.map(cut), none.map(cut));
}

/**
 * The words come from the terms and the filters, so that no address can put a false title over a list.
 * @param {Segment} segment
 */
export function conditionsOf({ all, none }) {
	return [
		...all.map((term) => ({ verb: "In", event: term.event, when: when(term, "on at least") })),
		...none.map((term) => ({ verb: "Not in", event: term.event, when: when(term, "on as many as") })),
		...chosenGroups("only").map((event) => ({ verb: "In", event, when: "at any time that is kept" })),
		...chosenGroups("except").map((event) => ({ verb: "Not in", event, when: "at any time that is kept" })),
	];
}

/**
 * @param {Term} term
 * @param {string} comparison
 */
function when({ from = "", to = "", last, connected, min_days, min_weeks, min_months }, comparison) {
	if (connected) return "with an open connection";
	const quotas = Object.entries({ day: min_days, week: min_weeks, month: min_months });
	const often = quotas.flatMap(([step, count]) => (count ? [`${comparison} ${plural(count, step)} of`] : [])).join("");
	if (last) return `${often || "in"} the last ${/^\d+m$/.test(last) ? span(keepMs(last)) : last}`;
	if (from.length > 10 || to.length > 10) {
		const end = dateOf(from) === dateOf(to) ? "" : `${fullDate(to)}, `;
		return `${often} from ${fullDate(from)}, ${clockMinute(from)} to ${end}${clockMinute(to)}`;
	}
	return `${often || "during"} ${dateRange(from, addDays(to, -1))}`;
}

/**
 * Reads a segment from an address, which anybody may have written. It keeps only what conditionsOf puts into words.
 * @param {string} text
 * @returns {Segment}
 */
export function parseSegment(text) {
	const fields = ["all", "none", "event", "from", "to", "last", "connected", "min_days", "min_weeks", "min_months"];
	return JSON.parse(JSON.stringify(JSON.parse(text), fields));
}
