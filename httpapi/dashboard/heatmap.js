// Draws cohorts as a table whose cells are shaded by the share that returned.

/** @import { Known } from "./cohorts.js" */
/** @import { Cohort } from "./replies.js" */
/** @import { Segment } from "./segment.js" */
import { element } from "./dom.js";
import { exactPercent, percent, plural, whole } from "./format.js";
import { figureButton, Grid } from "./grid.js";

/**
 * @typedef {object} RowDetails
 * @property {string} label
 * @property {boolean} beginsLate Whether the event's marks begin inside the cohort's step.
 * @property {Known[]} known One for each cell.
 * @property {(k?: number) => Segment | undefined} users
 */

/** @typedef {Cohort & RowDetails} Row */

/** @param {number} share NaN if there is none. */
export const spellMean = (share) => (Number.isNaN(share) ? "–" : exactPercent(share));

export class Heatmap {
	#grid;
	/** @type {Row[]} */
	#rows = [];

	/** @param {HTMLTableElement} table */
	constructor(table) {
		this.#grid = new Grid(table);
	}

	/**
	 * @param {string} stepName
	 * @param {Row[]} rows Oldest first.
	 * @param {number[]} mean
	 */
	show(stepName, rows, mean) {
		const isNew = JSON.stringify(rows) !== JSON.stringify(this.#rows);
		this.#rows = rows;
		if (!isNew) return;
		const headings = (rows[0]?.returned ?? []).map((_, k) =>
			element("th", { scope: "col", ariaLabel: `${stepName} ${k}` }, k === 0 ? `${stepName} 0` : String(k)),
		);
		const body = rows.map((row, i) =>
			element(
				"tr",
				{},
				element("th", { scope: "row" }, row.label + (row.beginsLate ? "*" : "")),
				element(
					"td",
					{ className: "size" },
					row.size ? figureButton(whole(row.size), () => this.#rows[i]?.users()) : "0",
				),
				...row.returned.map((returners, k) => cohortCell(row, returners, k, () => this.#rows[i]?.users(k))),
			),
		);
		const corner = [
			element("th", { scope: "col" }, "Cohort"),
			element("th", { scope: "col", className: "size" }, "Users"),
		];
		const means = mean.map((share) => element("td", {}, spellMean(share)));
		const footer =
			mean.length > 0 ? [element("tr", {}, element("th", { scope: "row", colSpan: 2 }, "Mean"), ...means)] : [];
		this.#grid.fill(
			element("thead", {}, element("tr", {}, ...corner, ...headings)),
			element("tbody", {}, ...body),
			element("tfoot", {}, ...footer),
		);
	}
}

/**
 * @param {Row} row
 * @param {number} returners
 * @param {number} k
 * @param {() => Segment | undefined} users
 */
function cohortCell({ size, known, beginsLate }, returners, k, users) {
	if (size === 0) return element("td", { className: "nobody" }, "–");
	// "On or after" finds returns from a step that has none of its own.
	if (known[k] === "none" && returners === 0) return element("td", { className: "unknown" }, "n/a");
	const isPartial = beginsLate || known[k] !== "whole";
	const text = percent(returners / size) + (isPartial ? "*" : "");
	const label = `${text}: ${whole(returners)} of ${plural(size, "user")}`;
	const cell = element("td", { className: "rate" }, returners > 0 ? figureButton(text, users, label) : text);
	cell.classList.toggle("partial", isPartial);
	cell.style.setProperty("--share", String(returners / size));
	return cell;
}
