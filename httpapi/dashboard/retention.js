// The retention card: a heat map of cohorts, and their mean as a curve.

/** @import { Answer, Ask } from "./board.js" */
/** @import { Cohort } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Question } from "./trends.js" */
import { choice, choiceAmong, chosenEvent } from "./address.js";
import { Card } from "./card.js";
import { Chart } from "./chart.js";
import { daysOf } from "./days.js";
import { find } from "./dom.js";
import { exactPercent, percent } from "./format.js";
import { Heatmap } from "./heatmap.js";
import { startChoicePicker } from "./picker.js";
import { rangeChoices } from "./range.js";
import { segmentOf, termsSince } from "./segment.js";
import { addDays, dateRange, dayMs, dayNumber } from "./time.js";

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
	spell: exactPercent,
	spellTick: percent,
});
startChoicePicker(find("#return-picker", HTMLElement), "return_event", chosenEvent);

/**
 * @param {Question} question
 * @param {Scope} scope
 * @param {Ask} ask
 * @returns {Promise<Answer>}
 */
export async function retentionAnswer(question, scope, ask) {
	const { params, step } = question;
	if (dayNumber(params.to) - dayNumber(params.from) > mostCohorts * daysOfStep[step.name]) {
		const reason = `These dates have over ${mostCohorts} cohorts. Choose a longer step or fewer dates.`;
		return [retention, () => retention.showEmpty(reason)];
	}
	const options = {
		cohort: choiceAmong("cohort", ["active", "new"]),
		returns: choiceAmong("returns", ["on", "on_or_after"]),
		return_event: choice("return_event") || params.event,
	};
	const { cohorts } = await ask("v1/retention", { ...params, ...options, step: step.name });
	const returnTerm = termsSince(
		options.return_event,
		(await daysOf(options.return_event, ask)).own?.first ?? question.first,
	);
	return [retention, () => draw(cohorts, question, { ...options, returnTerm }, scope)];
}

/**
 * @param {Cohort[]} cohorts
 * @param {Question} question
 * @param {{cohort: string, returns: string, returnTerm: Question["term"]}} options
 * @param {Scope} scope
 */
function draw(cohorts, { step, cut, first, term }, options, scope) {
	const [oldest, newest] = [cohorts[0], cohorts.at(-1)];
	if (!oldest || !newest || cohorts.every(({ size }) => size === 0))
		return retention.showEmpty("No cohort has any users.");
	const rows = cohorts.map((cohort, i) => ({
		...cohort,
		label: step.tick(cohort.from),
		partlyExpired: isPartlyExpired(cohort, scope),
		/** @param {number} [k] */
		users(k) {
			const later = k === undefined ? undefined : cohorts[i + k];
			const end = options.returns === "on" ? later?.to : newest.to;
			const returned = later && end ? [options.returnTerm(later.from, end)] : [];
			return segmentOf(
				[term(cohort.from, cohort.to), ...returned],
				options.cohort === "new" ? [term(first, cohort.from)] : [],
			);
		},
	}));
	const mean = meanCurve(cohorts);
	heatmap.show(step.title, rows, mean);
	const finished = dateRange(oldest.from, addDays(newest.partial ? newest.from : newest.to, -1));
	const left = newest.partial ? `, and leaves out the running ${step.name}` : "";
	retention.write(
		".mean",
		mean.length > 0
			? `The mean is over ${finished}. It weighs cohorts by size${left}.${cut}`
			: `There is no mean until a ${step.name} with users has ended.`,
	);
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
 * Returns the share of users who returned k steps later, over the cohorts that reach that far. Cohorts weigh
 * by size. A running step is left out, since its users have not all had the time to return.
 * @param {Cohort[]} cohorts
 */
function meanCurve(cohorts) {
	const unfinished = cohorts.at(-1)?.partial ? 1 : 0;
	const shares = [];
	for (let k = 0; ; k++) {
		let members = 0;
		let returners = 0;
		for (const { size, returned } of cohorts.filter((cohort) => k < cohort.returned.length - unfinished)) {
			members += size;
			returners += returned[k] ?? 0;
		}
		if (members === 0) return shares;
		shares.push(returners / members);
	}
}

/**
 * A reply's own flag cannot tell: it is set on every cohort while the last step runs.
 * @param {Cohort} cohort
 * @param {Scope} scope
 */
function isPartlyExpired({ from }, { now, keepDaysMs }) {
	return Date.parse(from) + dayMs <= Date.parse(now) - keepDaysMs;
}
