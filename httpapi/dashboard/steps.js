// How each length of step is named and laid along an axis.

import { addDays, dateOf, dayNumber, fullDate, monthAndYear, shortDate, wallClock } from "./time.js";

/**
 * @typedef {object} Step
 * @property {"day" | "week" | "month"} name
 * @property {string} title
 * @property {(from: string) => string} label
 * @property {(from: string) => string} tick
 * @property {(from: string) => number} ordinal
 * @property {(date: string) => string} startOf Returns the first date of the step that holds a date.
 */

/** @type {Record<Step["name"], Step>} */
export const steps = {
	day: {
		name: "day",
		title: "Day",
		label: fullDate,
		tick: shortDate,
		ordinal: dayNumber,
		startOf: dateOf,
	},
	week: {
		name: "week",
		title: "Week",
		label: (from) => `Week of ${fullDate(from)}`,
		tick: shortDate,
		ordinal: (from) => dayNumber(from) / 7,
		startOf: (date) => addDays(date, -(dayNumber(date) % 7)),
	},
	month: {
		name: "month",
		title: "Month",
		label: monthAndYear,
		tick: monthAndYear,
		ordinal: (from) => new Date(wallClock(dateOf(from))).getUTCMonth(),
		startOf: (date) => `${date.slice(0, 8)}01`,
	},
};

/**
 * Returns what a sample has besides its values.
 * @param {Step} step
 * @param {{from: string, partial: boolean}} point
 */
export function placeOf(step, { from, partial }) {
	return { label: step.label(from), tick: step.tick(from), ordinal: step.ordinal(from), partial };
}
