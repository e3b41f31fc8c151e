// How each length of step is named and laid along an axis.

import { addDays, dateOf, dayNumber, fullDate, monthAndYear, shortDate } from "./time.js";

/**
 * @typedef {object} Step
 * @property {"day" | "week" | "month"} name
 * @property {string} title
 * @property {(from: string) => string} label
 * @property {(from: string) => string} tick
 * @property {(from: string) => string} tickWithYear
 * @property {(from: string) => number} ordinal
 * @property {number[]} strides How many steps may lie between two ticks.
 * @property {(date: string) => string} startOf Returns the first date of the step that holds a date.
 */

/** @type {Record<Step["name"], Step>} */
export const steps = {
	day: {
		name: "day",
		title: "Day",
		label: fullDate,
		tick: shortDate,
		tickWithYear: fullDate,
		strides: [1, 2, 3, 4, 7, 14, 28],
		ordinal: dayNumber,
		startOf: dateOf,
	},
	week: {
		name: "week",
		title: "Week",
		label: (from) => `Week of ${fullDate(from)}`,
		tick: shortDate,
		tickWithYear: fullDate,
		strides: [1],
		ordinal: (from) => dayNumber(from) / 7,
		startOf: (date) => addDays(date, -(dayNumber(date) % 7)),
	},
	month: {
		name: "month",
		title: "Month",
		label: monthAndYear,
		tick: monthAndYear,
		tickWithYear: monthAndYear,
		strides: [1, 2, 3, 4, 6, 12],
		ordinal: (from) => 12 * Number(from.slice(0, 4)) + Number(from.slice(5, 7)) - 1,
		startOf: (date) => `${date.slice(0, 8)}01`,
	},
};

/**
 * Returns what a sample has besides its values.
 * @param {Step} step
 * @param {{from: string, partial: boolean}} point
 */
export function placeOf(step, { from, partial }) {
	return {
		label: step.label(from),
		tick: step.tick(from),
		tickWithYear: step.tickWithYear(from),
		year: from.slice(0, 4),
		ordinal: step.ordinal(from),
		partial,
	};
}
