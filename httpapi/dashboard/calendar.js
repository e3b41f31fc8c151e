// A year of one user's days, month by month.

/** @import { Card } from "./card.js" */
/** @import { Days } from "./replies.js" */
import { aim, choice } from "./address.js";
import { element, find, showItems } from "./dom.js";
import { plural } from "./format.js";
import { addDays, dayNumber, monthAndYear } from "./time.js";

const recent = "recent";

let drawn = "";

/**
 * @param {Card} card
 * @param {string[]} dates Those on which the user was active, ascending.
 * @param {Days} kept Up to today.
 */
export function drawCalendar(card, dates, kept) {
	const recentMonths = monthsUpTo(kept.last);
	const years = [...new Set(dates.map((date) => date.slice(0, 4)))].reverse();
	const usual = (dates.at(-1) ?? kept.last) >= (recentMonths[0] ?? "") ? recent : years[0];
	const year = [recent, ...years].find((each) => each === choice("year")) ?? usual;
	const links = showItems(find(".choice", HTMLElement, card.root), [recent, ...years], (each) =>
		aim(element("a", {}, each === recent ? "Last 12 months" : each), { year: each }),
	);
	for (const [each, link] of links) link.ariaCurrent = String(each === year);

	const picture = JSON.stringify([year, dates, kept]);
	if (picture !== drawn) {
		drawn = picture;
		const active = new Set(dates);
		const months = year === recent ? recentMonths : monthsUpTo(`${year}-12-01`);
		const begun = months.filter((first) => first <= kept.last).map((first) => monthOf(first, active, kept));
		// A phone shows the latest month first.
		for (const [i, month] of begun.entries()) month.style.setProperty("--months-after", String(begun.length - 1 - i));
		find(".months", HTMLElement, card.root).replaceChildren(...begun);
	}
	card.showContent();
}

/**
 * Returns the first dates of twelve months that end with a date's.
 * @param {string} date
 */
function monthsUpTo(date) {
	const months = [];
	for (let last = date; months.length < 12; last = addDays(`${last.slice(0, 8)}01`, -1))
		months.unshift(`${last.slice(0, 8)}01`);
	return months;
}

/**
 * @param {string} first
 * @param {Set<string>} active
 * @param {Days} kept
 */
function monthOf(first, active, kept) {
	const dates = Array.from({ length: 31 }, (_, i) => addDays(first, i)).filter((date) =>
		date.startsWith(first.slice(0, 8)),
	);
	const cells = dates.map((date, i) => {
		const className = active.has(date) ? "active" : date < kept.first || date > kept.last ? "unknown" : "";
		return element("time", { dateTime: date, className }, String(i + 1));
	});
	cells[0]?.style.setProperty("grid-column", String((dayNumber(first) % 7) + 1));
	const days = dates.flatMap((date, i) => (active.has(date) ? [i + 1] : []));
	const ariaLabel = `${monthAndYear(first)}: active on ${plural(days.length, "day")}. ${days.join(", ")}`;
	const weekdays = [..."MTWTFSS"].map((letter) => element("span", {}, letter));
	return element(
		"div",
		{ className: "month", role: "img", ariaLabel },
		element("h3", {}, monthAndYear(first)),
		...weekdays,
		...cells,
	);
}
