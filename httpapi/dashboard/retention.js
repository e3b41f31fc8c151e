// The retention card: a heat map of cohorts, and their mean as a curve.

/** @import { Answer, Ask } from "./board.js" */
/** @import { Known } from "./cohorts.js" */
/** @import { Cohort, Days } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Question } from "./trends.js" */
import { choice, choiceAmong, chosenEvent } from "./address.js";
import { Card } from "./card.js";
import { Chart } from "./chart.js";
import { knownOfSteps, meanCurve } from "./cohorts.js";
import { daysOf } from "./days.js";
import { find } from "./dom.js";
import { percent } from "./format.js";
import { Heatmap, spellMean } from "./heatmap.js";
import { startChoicePicker } from "./picker.js";
import { chosenPreset, rangeChoices } from "./range.js";
import { segmentOf, termsSince } from "./segment.js";
import { addDays, dateOf, dateRange, earlier, fullDate, later } from "./time.js";

/** More would be thousands of cells, which nobody reads. */
const mostCohorts = 100;
const daysOfStep = { day: 1, week: 7, month: 30 };

export const retention = new Card("retention", [...rangeChoices, "step", "cohort", "returns", "return_event"]);

const heatmap = new Heatmap(find(".heatmap", HTMLTableElement, retention.root));
const figure = find("figure", HTMLElement, retention.root);
const chart = new Chart(retention.root, {
	title: "Mean retention",
	labelName: "Return",
	shape: "shares",
	layers: [{ name: "Mean share", color: "accent" }],
	tickStrides: [1, 2, 5, 10, 20],
	spell: spellMean,
	spellTick: percent,
});
startChoicePicker(find("#return-picker", HTMLElement), "return_event", chosenEvent);

/**
 * @param {Question} question
 * @param {Scope} scope
 * @param {Ask} ask
 * @returns {Promise<Answer>}
 */
export async function retentionAnswer(question, { today }, ask) {
	const { params, step } = question;
	const options = {
		cohort: choiceAmong("cohort", ["active", "new"]),
		returns: choiceAmong("returns", ["on", "on_or_after"]),
		return_event: choice("return_event") || params.event,
	};
	const { own: returnDays } = await daysOf(options.return_event, ask);
	if (!returnDays) return [retention, () => retention.showEmpty("The return event has no marks.")];
	const last = lastFollowed(question, returnDays, today);
	if (!last) {
		const cure = step.name === "month" ? "fewer dates" : "a longer step or fewer dates";
		const reason = `These dates have over ${mostCohorts} cohorts. Choose ${cure}.`;
		return [retention, () => retention.showEmpty(reason)];
	}
	const { cohorts } = await ask("v1/retention", { ...params, to: addDays(last, 1), ...options, step: step.name });
	return [retention, () => draw(cohorts, question, { ...options, returnDays }, today)];
}

/**
 * Returns the date up to which the cohorts are followed, or undefined if the range's marks are in too many steps.
 * @param {Question} question
 * @param {Days} returnDays
 * @param {string} today
 */
function lastFollowed({ range, data, step }, returnDays, today) {
	const furthest = addDays(step.startOf(range.first), mostCohorts * daysOfStep[step.name] - 1);
	const lastMark = earlier(later(data.last, returnDays.last), today);
	if (earlier(range.last, lastMark) > furthest) return undefined;
	// All data takes in the returns after the last cohort.
	return earlier(furthest, chosenPreset() === "data" ? lastMark : range.last);
}

/**
 * @param {Cohort[]} cohorts One for each step.
 * @param {Question} question
 * @param {{cohort: string, returns: string, return_event: string, returnDays: Days}} options
 * @param {string} today
 */
function draw(cohorts, { step, data, term }, options, today) {
	const [oldest, newest] = [cohorts[0], cohorts.at(-1)];
	if (!oldest || !newest || cohorts.every(({ size }) => size === 0))
		return retention.showEmpty("No cohort has any users.");
	const { returnDays } = options;
	const returnTerm = termsSince(options.return_event, returnDays.first);
	const known = knownOfSteps(cohorts, data.first, returnDays, today);
	const spansYears = oldest.from.slice(0, 4) !== newest.from.slice(0, 4);
	const rows = cohorts.map((cohort, i) => ({
		...cohort,
		label: (spansYears ? step.tickWithYear : step.tick)(cohort.from),
		// The days before the first mark were not recorded, or have expired.
		beginsLate: dateOf(cohort.from) < data.first,
		known: known.slice(i),
		/** @param {number} [k] */
		users(k) {
			const later = k === undefined ? undefined : cohorts[i + k];
			const end = options.returns === "on" ? later?.to : newest.to;
			const returned = later && end ? [returnTerm(later.from, end)] : [];
			return segmentOf(
				[term(cohort.from, cohort.to), ...returned],
				options.cohort === "new" ? [term(data.first, cohort.from)] : [],
			);
		},
	}));
	const mean = meanCurve(cohorts, known);
	// The steps after the event's last mark are followed, but have no cohorts.
	const formed = rows.filter(({ from, size }) => size > 0 || dateOf(from) <= data.last);
	heatmap.show(step.title, formed, mean);
	const sentences = [
		mean.length > 0 ? aboutMean(cohorts, known, step.name) : aboutNoMean(known, step.name),
		...aboutGaps(known, returnDays, step.name),
	];
	retention.write(".mean", sentences.join(" "));
	figure.hidden = mean.length === 0;
	retention.showContent();
	if (figure.hidden) return;
	chart.show(
		mean.map((value, k) => ({
			label: `${step.title} ${k}`,
			tick: `+${k}`,
			ordinal: k,
			values: [value],
			partial: false,
		})),
	);
}

/**
 * @param {Cohort[]} cohorts
 * @param {Known[]} known
 * @param {string} stepName
 */
function aboutMean(cohorts, known, stepName) {
	const from = cohorts[known.indexOf("whole")]?.from ?? "";
	const to = cohorts[known.lastIndexOf("whole")]?.to ?? "";
	const left = known.includes("running") ? `, and leaves out the running ${stepName}` : "";
	return `The mean is over ${dateRange(from, addDays(to, -1))}. It weighs cohorts by size${left}.`;
}

/**
 * @param {Known[]} known
 * @param {string} stepName
 */
function aboutNoMean(known, stepName) {
	return known.includes("running") ? `There is no mean until a ${stepName} with users has ended.` : "There is no mean.";
}

/**
 * @param {Known[]} known
 * @param {Days} returnDays
 * @param {string} stepName
 * @returns {string[]} A sentence, if the return event's marks leave steps unfilled.
 */
function aboutGaps(known, { first, last }, stepName) {
	if (!known.includes("none") && !known.includes("part")) return [];
	const dates = first === last ? `on ${fullDate(first)}` : `from ${fullDate(first)} to ${fullDate(last)}`;
	return [`Returns have marks only ${dates}, so ${stepName}s that those do not fill are left out of the mean.`];
}
