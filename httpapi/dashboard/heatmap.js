// Draws cohorts as a table whose cells are shaded by the share that returned.

/** @import { Cohort } from "./replies.js" */
import { element } from "./dom.js";
import { percent, plural, whole } from "./format.js";

/** @typedef {Cohort & {label: string, partlyExpired: boolean}} Row */

/**
 * @param {HTMLTableElement} table
 * @param {string} stepName
 * @param {Row[]} rows Oldest first.
 * @param {number[]} mean
 */
export function drawHeatmap(table, stepName, rows, mean) {
	const offsets = rows.map((_, k) => k);
	const headings = offsets.map((k) =>
		element("th", { scope: "col", ariaLabel: `${stepName} ${k}` }, k === 0 ? `${stepName} 0` : String(k)),
	);
	const body = rows.map((row) =>
		element(
			"tr",
			{},
			element("th", { scope: "row" }, row.label + (row.partlyExpired ? "*" : "")),
			element("td", { className: "size" }, whole(row.size)),
			...offsets.map((k) => cohortCell(row, k)),
		),
	);
	const means = offsets.map((k) => element("td", {}, mean[k] === undefined ? "" : percent(mean[k])));
	table.replaceChildren(
		element(
			"thead",
			{},
			element(
				"tr",
				{},
				element("th", { scope: "col" }, "Cohort"),
				element("th", { scope: "col", className: "size" }, "Users"),
				...headings,
			),
		),
		element("tbody", {}, ...body),
		element("tfoot", {}, element("tr", {}, element("th", { scope: "row", colSpan: 2 }, "Mean"), ...means)),
	);
}

/**
 * @param {Row} row
 * @param {number} k
 */
function cohortCell({ size, returned, partial, partlyExpired }, k) {
	const returners = returned[k];
	if (returners === undefined) return element("td", {});
	if (size === 0) return element("td", { className: "nobody", title: "Nobody is in this cohort" }, "–");

	const isPartial = partlyExpired || (partial && k === returned.length - 1);
	const title = `${whole(returners)} of ${plural(size, "user")}${isPartial ? " (partial)" : ""}`;
	const cell = element("td", { className: "rate", title }, percent(returners / size) + (isPartial ? "*" : ""));
	cell.classList.toggle("partial", isPartial);
	cell.style.setProperty("--share", String(returners / size));
	return cell;
}
