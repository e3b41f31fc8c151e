// The retention panel: a heat map of cohorts, and their mean as a curve.

/** @import { Cohort } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
import { ask } from "./api.js";
import { Card } from "./card.js";
import { Chart } from "./chart.js";
import { chosen, find } from "./dom.js";
import { percent } from "./format.js";
import { drawHeatmap } from "./heatmap.js";
import { panel } from "./panel.js";
import { lastDays } from "./scope.js";
import { dayMs, monthAndYear, shortDate, weekdayDate } from "./time.js";

const dailyCohorts = 12;

const steps = {
	day: { name: "Day", spell: weekdayDate },
	week: { name: "Week", spell: shortDate },
	month: { name: "Month", spell: monthAndYear },
};

const chosenStep = () => /** @type {keyof typeof steps} */ (chosen("step"));

export function retentionPanel() {
	const card = new Card("retention");
	const table = find(".heatmap", HTMLTableElement, card.root);
	const chart = new Chart(card.root, {
		title: "Mean retention",
		labelName: "Return",
		valueName: "Mean share",
		shape: "curve",
		tickStrides: [1, 2, 3, 4],
		spell: percent,
		spellTick: percent,
	});
	return panel(card, {
		everyMs: 60_000,
		load(scope, signal) {
			const step = chosenStep();
			// Without a window the server gives twelve weeks or months, or as many as it keeps.
			const days = step === "day" ? lastDays(scope, dailyCohorts) : {};
			return ask("v1/retention", { event: scope.event, step, cohort: chosen("cohort"), ...days }, signal);
		},
		render({ cohorts }, scope) {
			const { name, spell } = steps[chosenStep()];
			const finished = meanCurve(withoutRunningStep(cohorts));
			// On an app's first day there is nothing else to show.
			const isPartial = finished.length === 0;
			const mean = isPartial ? meanCurve(cohorts) : finished;
			if (mean.length === 0) return card.showEmpty("No cohort has any users yet.");
			const rows = cohorts.map((cohort) => ({
				...cohort,
				label: spell(cohort.from),
				partlyExpired: isPartlyExpired(cohort, scope),
			}));
			drawHeatmap(table, name, rows, mean);
			card.showContent();
			chart.show(
				mean.map((value, k) => ({
					label: `${name} ${k}`,
					tick: `${name} ${k}`,
					ordinal: k,
					value,
					partial: isPartial,
				})),
			);
		},
	});
}

/**
 * Users who have not yet had the time to return would pull the mean down.
 * @param {Cohort[]} cohorts
 */
function withoutRunningStep(cohorts) {
	if (!cohorts.at(-1)?.partial) return cohorts;
	return cohorts.map((cohort) => ({ ...cohort, returned: cohort.returned.slice(0, -1) }));
}

/**
 * Returns the share of users who returned k steps later, over the cohorts that
 * reach that far. Cohorts weigh by size, so an empty one does not lower it.
 * @param {Cohort[]} cohorts
 */
function meanCurve(cohorts) {
	const shares = [];
	for (let k = 0; ; k++) {
		let members = 0;
		let returners = 0;
		for (const { size, returned } of cohorts) {
			if (k < returned.length) members += size;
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
