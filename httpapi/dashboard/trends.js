// The Trends view: rolling actives, a pattern's events, the lifecycle, the frequency and retention, over any dates.

/** @import { Answer, Ask, View } from "./board.js" */
/** @import { Days, Frequency, Lifecycle, Point } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Term } from "./segment.js" */
/** @import { Step } from "./steps.js" */
import { showElsewhere } from "./banner.js";
import { breakdown, breakdownAnswer } from "./breakdown.js";
import { Card } from "./card.js";
import { Chart, ofUsers } from "./chart.js";
import { daysOf } from "./days.js";
import { percent, plural } from "./format.js";
import { chosenRange, chosenStep, rangeChoices, startRange } from "./range.js";
import { retention, retentionAnswer } from "./retention.js";
import { segmentOf, termsSince } from "./segment.js";
import { placeOf, steps } from "./steps.js";
import { addDays, dateOf, dateRange, earlier, fullDate, later } from "./time.js";

/**
 * @typedef {object} Question What all the cards share.
 * @property {{event: string, from: string, to: string}} params Of the lifecycle and the frequency.
 * @property {Days} range The chosen dates, from the first mark and up to today.
 * @property {Step} step
 * @property {string} cut Says why the steps end early, if they do.
 * @property {Days} data The dates of the event's marks.
 * @property {(from: string, to: string) => Term} term
 */

const rollingDays = [1, 7, 30];

/** As for the server's warning. */
const wellAfterDays = 7;

const actives = new Card("actives", rangeChoices);
const stickiness = new Card("stickiness", rangeChoices);
const lifecycle = new Card("lifecycle", [...rangeChoices, "step"]);
const frequency = new Card("frequency", [...rangeChoices, "step"]);
const cards = [actives, stickiness, lifecycle, frequency, retention, breakdown];

const activesChart = new Chart(actives.root, {
	...ofUsers,
	title: "Active users",
	labelName: "Day",
	shape: "lines",
	layers: [
		{ name: "DAU", color: "accent" },
		{ name: "WAU", color: "teal" },
		{ name: "MAU", color: "amber" },
	],
});
const stickinessChart = new Chart(stickiness.root, {
	title: "DAU/MAU",
	labelName: "Day",
	shape: "shares",
	layers: [{ name: "DAU/MAU", color: "accent" }],
	spell: percent,
	spellTick: percent,
});
const lifecycleChart = new Chart(lifecycle.root, {
	...ofUsers,
	title: "Lifecycle",
	labelName: "Step",
	shape: "bars",
	layers: [
		{ name: "Returning", color: "accent" },
		{ name: "Resurrected", color: "amber" },
		{ name: "New", color: "teal" },
		{ name: "Dormant", color: "rose", isBelow: true },
	],
});
const frequencyChart = new Chart(frequency.root, {
	...ofUsers,
	title: "Frequency",
	labelName: "Active in",
	shape: "bars",
	tickStrides: [1, 2, 5, 10, 20, 50],
});

/** @returns {View} */
export function trendsView() {
	startRange();
	return { cards, everyMs: 15_000, round };
}

/**
 * @param {Scope} scope
 * @param {Ask} ask
 * @returns {AsyncGenerator<Answer>}
 */
async function* round(scope, ask) {
	const { event } = scope;
	const { own: data, any, events } = await daysOf(event, ask);
	const asked = chosenRange(scope.today, data);
	const range = { first: later(asked.first, data?.first ?? ""), last: earlier(asked.last, scope.today) };
	const step = chosenStep(range);
	if (!data || range.first > range.last || range.first > data.last) {
		const reason = whyEmpty(asked, data, scope.today);
		for (const card of cards) yield [card, () => card.showEmpty(reason)];
		yield [undefined, () => showElsewhere(any && any.first <= scope.today ? any : undefined)];
		return;
	}
	const params = { event, from: range.first, to: addDays(range.last, 1) };
	const { to, cut } = endOfSteps(range, step, data.last, scope.today);
	const question = { params: { ...params, to }, range, step, cut, data, term: termsSince(event, data.first) };

	/** @type {Point[][]} */
	const lines = [];
	for (const days of rollingDays) lines.push((await ask("v1/series", { ...params, rolling: String(days) })).points);
	yield [actives, () => drawActives(lines, question)];
	yield [stickiness, () => drawStickiness(lines, question)];
	const lives = await ask("v1/lifecycle", { ...question.params, step: step.name });
	yield [lifecycle, () => drawLifecycle(lives, question)];
	const visits = await ask("v1/frequency", { ...question.params, step: step.name });
	yield [frequency, () => drawFrequency(visits, question)];
	yield await retentionAnswer(question, scope, ask);
	yield await breakdownAnswer(question, events, ask);
	yield [undefined, () => showElsewhere(range.last >= addDays(data.last, wellAfterDays) ? any : undefined)];
}

/**
 * @param {Days} asked
 * @param {Days | undefined} data
 * @param {string} today
 */
function whyEmpty(asked, data, today) {
	if (!data) return "This event has no marks.";
	if (data.first > today) return `The first marks are for ${fullDate(data.first)}, which has not begun yet.`;
	if (asked.first > today) return "These dates have not begun yet.";
	return `No marks during ${dateRange(asked.first, asked.last)}.`;
}

/**
 * Ends a range that is over with the last step that the marks fill. One that they end in would lower every mean.
 * @param {Days} range
 * @param {Step} step
 * @param {string} lastMark
 * @param {string} today
 */
function endOfSteps(range, { name, startOf }, lastMark, today) {
	const [unfilled, last] = [startOf(addDays(lastMark, 1)), startOf(range.last)];
	if (last < unfilled || last === startOf(today) || unfilled <= range.first)
		return { to: addDays(range.last, 1), cut: "" };
	return {
		to: unfilled,
		cut: ` The marks end on ${fullDate(lastMark)}, so ${name}s that they do not fill are left out.`,
	};
}

/**
 * Says so where a rolling count reaches before the first mark.
 * @param {Question} question
 */
function shortStart({ params, data: { first } }) {
	const whole = addDays(first, Math.max(...rollingDays) - 1);
	return params.from < whole
		? `The marks begin on ${fullDate(first)}, so MAU covers fewer days until ${fullDate(whole)}.`
		: "";
}

/**
 * @param {Point[][]} lines
 * @param {Question} question
 */
function drawActives(lines, question) {
	const { term } = question;
	actives.write(".note", shortStart(question));
	actives.showContent();
	activesChart.show(
		(lines.at(-1) ?? []).map((point, i) => ({
			...placeOf(steps.day, point),
			values: lines.map((line) => line[i]?.count ?? 0),
			users: (layer) => segmentOf([term(addDays(point.to, -(rollingDays[layer] ?? 1)), point.to)]),
		})),
	);
}

/**
 * @param {Point[][]} lines
 * @param {Question} question
 */
function drawStickiness([daily = [], , monthly = []], question) {
	if (monthly.every(({ count }) => count === 0)) return stickiness.showEmpty("There is no share without users.");
	stickiness.write(".note", shortStart(question));
	stickiness.showContent();
	stickinessChart.show(
		monthly.map((point, i) => ({
			...placeOf(steps.day, point),
			values: [point.count && (daily[i]?.count ?? 0) / point.count],
		})),
	);
}

/**
 * @param {Lifecycle} reply
 * @param {Question} question
 */
function drawLifecycle({ points, known_since: since }, { step, cut, data, term }) {
	lifecycle.showCaption(`by ${step.name}`);
	lifecycle.write(
		".note",
		`Nothing is known before ${fullDate(since)}, so everybody is new when first seen after that.${cut}`,
	);
	lifecycle.showContent();
	lifecycleChart.show(
		points.map((point) => {
			const [own, past] = [term(point.from, point.to), term(data.first, point.from)];
			const before = term(step.startOf(addDays(point.from, -1)), point.from);
			const segments = [
				segmentOf([own, before]),
				segmentOf([own, past], [before]),
				segmentOf([own], [past]),
				segmentOf([before], [own]),
			];
			return {
				...placeOf(step, point),
				values: [point.returning, point.resurrected, point.new, point.dormant],
				users: (layer) => segments[layer],
			};
		}),
		{ tickStrides: step.strides },
	);
}

/**
 * @param {Frequency} reply
 * @param {Question} question
 */
function drawFrequency({ users, partial, from, to }, { step, term }) {
	frequency.showCaption(`users by their number of active ${step.name}s`);
	const window = dateRange(dateOf(from), addDays(to, -1));
	if (users.every((count) => count === 0)) return frequency.showEmpty(`Nobody during ${window}.`);
	frequency.write(
		".note",
		`Over ${window}${partial ? `, with a ${step.name} that is running or partly expired` : ""}.`,
	);
	frequency.showContent();
	const atLeast = (/** @type {number} */ count) => [{ ...term(from, to), [`min_${step.name}s`]: count }];
	frequencyChart.show(
		users.map((count, k) => ({
			label: plural(k + 1, step.name),
			tick: String(k + 1),
			ordinal: k + 1,
			values: [count],
			partial: false,
			users: () => segmentOf(atLeast(k + 1), atLeast(k + 2)),
		})),
	);
}
