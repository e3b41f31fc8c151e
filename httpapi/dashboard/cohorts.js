// Works out which cells of a retention table are whole, and the mean of those.

/** @import { Cohort, Days } from "./replies.js" */
import { addDays, dateOf, later } from "./time.js";

/**
 * How much of a step is known of the return event. In a step that is not whole, a share can only be too low.
 * @typedef {"whole" | "running" | "part" | "none"} Known
 */

/**
 * Returns what is known of each step.
 * @param {Cohort[]} cohorts One for each step.
 * @param {string} began The first date of the cohorts' event. Nobody can return before it.
 * @param {Days} returns Those of the return event's marks.
 * @param {string} today
 * @returns {Known[]}
 */
export function knownOfSteps(cohorts, began, returns, today) {
	// Without a mark today, the marks have not ended yet.
	const until = returns.last >= addDays(today, -1) ? later(today, returns.last) : returns.last;
	return cohorts.map(({ from, to }) => {
		const [first, last] = [later(dateOf(from), began), addDays(to, -1)];
		if (last < returns.first || first > until) return "none";
		if (last >= today && until >= today) return "running";
		return first < returns.first || last > until ? "part" : "whole";
	});
}

/**
 * Returns the share of users who returned k steps later, over the cohorts for which that step is whole, or NaN
 * if there are none. Cohorts weigh by size. The curve ends with its last share.
 * @param {Cohort[]} cohorts
 * @param {Known[]} known
 */
export function meanCurve(cohorts, known) {
	const shares = cohorts.map((_, k) => {
		let members = 0;
		let returners = 0;
		for (const { size, returned } of cohorts.filter((_, i) => known[i + k] === "whole")) {
			members += size;
			returners += returned[k] ?? 0;
		}
		return returners / members;
	});
	return shares.slice(0, shares.findLastIndex(Number.isFinite) + 1);
}
