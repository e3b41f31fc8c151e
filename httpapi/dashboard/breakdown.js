// The card of a pattern's events: a line for each of the largest, and a table of all.

/** @import { Answer, Ask } from "./board.js" */
/** @import { Point } from "./replies.js" */
/** @import { Question } from "./trends.js" */
import { chosenEvent, followAddress } from "./address.js";
import { Refusal } from "./api.js";
import { Card } from "./card.js";
import { Chart, ofUsers } from "./chart.js";
import { largestFirst } from "./events.js";
import { EventTable } from "./eventtable.js";
import { whole } from "./format.js";
import { rangeChoices } from "./range.js";
import { segmentOf, termsSince } from "./segment.js";
import { placeOf } from "./steps.js";
import { addDays, dateOf, dateRange, later } from "./time.js";

/** More lines than these could not be told apart. */
const colors = ["accent", "amber", "teal", "rose", "text"];

export const breakdown = new Card("breakdown", [...rangeChoices, "step"]);

const table = new EventTable(breakdown.root);
const chart = new Chart(breakdown.root, { ...ofUsers, title: "Users by event", labelName: "Step", shape: "lines" });

followAddress(() => {
	breakdown.root.hidden = !chosenEvent().endsWith("*");
});

/**
 * @param {Question} question
 * @param {string[]} events The pattern's. A count leaves out those without users.
 * @param {Ask} ask
 * @returns {Promise<Answer>}
 */
export async function breakdownAnswer(question, events, ask) {
	const { params, range, data, step } = question;
	const { event } = params;
	if (!event.endsWith("*")) return [breakdown, () => breakdown.showEmpty("")];
	try {
		const dates = { from: range.first, to: addDays(range.last, 1) };
		const { points, from, to } = await ask("v1/series", { event, ...dates, step: step.name, by: "event" });
		// The same whole steps, asked for second, so that no step has more users than all of them.
		const window = { from: later(data.first, dateOf(from)), to: dateOf(to) };
		const { counts } = await ask("v1/counts", { events: event, ...window });
		const totals = new Map(events.map((name) => [name, 0]));
		for (const [name, users] of Object.entries(counts)) totals.set(name, users);
		return [breakdown, () => draw(points, totals, window, question)];
	} catch (error) {
		if (!(error instanceof Refusal) || error.code !== "limit_exceeded") throw error;
		const cure = step.name === "month" ? "fewer dates" : "a longer step, fewer dates";
		const reason = `This pattern has too many events to count for each of these ${step.name}s. Choose ${cure} or a narrower pattern.`;
		return [breakdown, () => breakdown.showEmpty(reason)];
	}
}

/**
 * @param {Point[]} points
 * @param {Map<string, number>} totals Each event's users in the window.
 * @param {{from: string, to: string}} window
 * @param {Question} question
 */
function draw(points, totals, window, { params, data, step }) {
	const dates = dateRange(window.from, addDays(window.to, -1));
	const ranked = largestFirst(totals);
	const largest = ranked.slice(0, colors.length).flatMap(([event, users]) => (users > 0 ? [event] : []));
	const latest = points.at(-1);
	if (!latest || largest.length === 0) return breakdown.showEmpty(`Nobody during ${dates}.`);

	/** @type {(event: string, time: {from: string, to: string}) => ReturnType<typeof segmentOf>} */
	const usersOf = (event, { from, to }) => segmentOf([termsSince(event, data.first)(from, to)]);
	const which = largest.length < ranked.length ? `, for the largest ${largest.length} of ${whole(ranked.length)}` : "";
	breakdown.showCaption(`users by ${step.name}${which}`);
	breakdown.write(
		".note",
		`Distinct users are those of ${dates}. The last column is the latest ${step.name}. Somebody who is in several events counts in each.`,
	);
	breakdown.showContent();
	chart.show(
		points.map((point) => ({
			...placeOf(step, point),
			values: largest.map((event) => countIn(point, event)),
			users: (layer) => usersOf(largest[layer] ?? params.event, point),
		})),
		{ layers: largest.map((name, i) => ({ name, color: colors[i] ?? "" })), tickStrides: step.strides },
	);
	table.show({
		question: JSON.stringify([params.event, step.name, window]),
		headings: ["Distinct users", `Best ${step.name}`, step.tick(latest.from) + (latest.partial ? " (partial)" : "")],
		events: ranked.map(([event]) => event),
		colors: new Map(largest.map((event, i) => [event, colors[i] ?? ""])),
		figuresOf(event) {
			const best = points.reduce((most, point) => (countIn(point, event) >= countIn(most, event) ? point : most));
			return [
				{ count: totals.get(event) ?? 0, when: dates, users: usersOf(event, window) },
				...[best, latest].map((point) => ({
					count: countIn(point, event),
					when: step.label(point.from),
					users: usersOf(event, point),
				})),
			];
		},
	});
}

/**
 * An event without users is absent, and may be named like a property that every object has.
 * @param {Point} point
 * @param {string} event
 */
function countIn({ counts = {} }, event) {
	return Object.hasOwn(counts, event) ? (counts[event] ?? 0) : 0;
}
