// The charts of users by minute and by day.

/** @import { Point } from "./replies.js" */
import { ask } from "./api.js";
import { Card } from "./card.js";
import { Chart } from "./chart.js";
import { chosen, find, setText } from "./dom.js";
import { compact, plural, span, whole } from "./format.js";
import { panel } from "./panel.js";
import { keepsDays, lastDays } from "./scope.js";
import { clockMinute, dayMs, minuteMs, shortDate, wallClock, weekdayDate } from "./time.js";

const usersAxis = { valueName: "Users", spell: whole, spellTick: compact };

/** The epoch was a Thursday; counting from a Monday puts weekly ticks on Mondays. */
const firstMondayMs = 4 * dayMs;

/** @param {Point} point */
const isEmpty = (point) => point.count === 0;

export function minutesPanel() {
	const card = new Card("minutes");
	const chart = new Chart(card.root, {
		...usersAxis,
		title: "Users by minute",
		labelName: "Minute",
		shape: "area",
		tickStrides: [1, 5, 10, 15, 30, 60],
	});
	return panel(card, {
		everyMs: 5000,
		// Without a window the server gives two hours, or as much as it keeps.
		load: ({ event }, signal) => ask("v1/series", { event, step: "minute" }, signal),
		render({ points }, { event }) {
			const covered = `last ${span(points.length * minuteMs)}`;
			setText(find("h2 small", HTMLElement, card.root), covered);
			if (points.every(isEmpty)) {
				return card.showEmpty(`Nobody in the ${covered}. Mark a user with POST v1/marks/42?event=${event}`);
			}
			card.showContent();
			chart.show(
				points.map(({ from, count, partial }) => ({
					label: clockMinute(from),
					tick: clockMinute(from),
					ordinal: wallClock(from) / minuteMs,
					value: count,
					partial,
				})),
			);
		},
	});
}

export function daysPanel() {
	const card = new Card("days");
	const chart = new Chart(card.root, {
		...usersAxis,
		title: "Users by day",
		labelName: "Day",
		shape: "bars",
		tickStrides: [1, 2, 7, 14, 28],
	});
	const days = () => Number(chosen("days"));
	return panel(card, {
		everyMs: 30_000,
		load: (scope, signal) => ask("v1/series", { event: scope.event, step: "day", ...lastDays(scope, days()) }, signal),
		render({ points }, scope) {
			const covered = plural(points.length, "day");
			setText(find("h2 small", HTMLElement, card.root), keepsDays(scope, days()) ? "" : `${covered} kept`);
			if (points.every(isEmpty)) return card.showEmpty(`Nobody in the last ${covered}.`);
			card.showContent();
			chart.show(
				points.map(({ from, count, partial }) => ({
					label: weekdayDate(from),
					tick: shortDate(from),
					ordinal: Math.floor((wallClock(from) - firstMondayMs) / dayMs),
					value: count,
					partial,
				})),
			);
		},
	});
}
