// The view of one user: when they were last seen, their streaks, and a year's calendar.

/** @import { Answer, Ask, View } from "./board.js" */
/** @import { Sighting } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
import { aim, choice, followAddress, go } from "./address.js";
import { drawCalendar } from "./calendar.js";
import { Card } from "./card.js";
import { element, find } from "./dom.js";
import { plural } from "./format.js";
import { userLink } from "./people.js";
import { Tile } from "./tile.js";
import { clockMinute, dateOf, fullDate } from "./time.js";

const input = find("#user", HTMLInputElement);
const facts = find("#user-facts", HTMLElement);
const verdict = find("#lookup output", HTMLOutputElement);

const lookup = new Card("lookup", ["user"]);
const seen = new Tile("seen", ["user"]);
const streak = new Tile("streak", ["user"]);
const longest = new Tile("longest", ["user"]);
const total = new Tile("total", ["user"]);
const calendar = new Card("calendar", ["user", "year"]);

/** @returns {View} */
export function userView() {
	find("form", HTMLFormElement, lookup.root).addEventListener("submit", (submission) => {
		submission.preventDefault();
		go({ user: input.value, year: "" }); // IDs are compared exactly, so the text is not trimmed
	});
	followAddress(() => {
		input.value = choice("user");
	});
	return { cards: [lookup, seen, streak, longest, total, calendar], everyMs: 5000, round };
}

/**
 * @param {Scope} scope
 * @param {Ask} ask
 * @returns {AsyncGenerator<Answer>}
 */
async function* round({ event, today }, ask) {
	const id = choice("user");
	if (!id) {
		yield [lookup, () => drawVerdict(false, "Enter an ID, or choose a user in any list.")];
		return;
	}
	const { last_seen: sightings, from } = await ask("v1/last-seen", { event }, { ids: [id] });
	const sighting = sightings[id];
	const name = element("code", {}, element("bdi", {}, id));
	if (!sighting) {
		yield [lookup, () => drawVerdict(false, name, ...noRecord(id, event, from))];
		return;
	}
	const activity = await ask("v1/activity", { event, id });
	const dates = activity.active.map(dateOf);
	yield [lookup, () => drawVerdict(true, name, ` was last seen on ${fullDate(sighting.at)}${clockOf(sighting)}.`)];
	yield [seen, () => seen.show(fullDate(sighting.at), clockOf(sighting).trim() || "Only the day is kept")];
	const isAtRisk = activity.streak > 0 && dates.at(-1) !== today;
	const currentRun = streakText(activity.streak, activity.streak_partial);
	const longestRun = streakText(activity.longest_streak, activity.longest_streak_partial);
	yield [streak, () => streak.show(currentRun, isAtRisk ? "Not yet today" : "Up to today")];
	yield [longest, () => longest.show(longestRun, "In what is kept")];
	yield [total, () => total.show(plural(dates.length, "day"), dates[0] ? `The first on ${fullDate(dates[0])}` : "")];
	yield [calendar, () => drawCalendar(calendar, dates, { first: dateOf(activity.from), last: today })];
}

/**
 * @param {number} days
 * @param {boolean} isPartial Whether the run may have begun before what is kept.
 */
function streakText(days, isPartial) {
	return isPartial ? `At least ${plural(days, "day")}` : plural(days, "day");
}

/**
 * @param {string} id
 * @param {string} event
 * @param {string} since
 */
function noRecord(id, event, since) {
	const trimmed = id.trim();
	return [
		" has no record in what is kept of ",
		element("code", {}, element("bdi", {}, event)),
		`, since ${fullDate(since)}. `,
		...(trimmed && trimmed !== id ? ["This ID has a space at one end. Try ", userLink(trimmed), ". "] : []),
		...(event === "*" ? [] : [aim(element("a", {}, "Look in all events"), { event: "*" })]),
	];
}

/**
 * @param {boolean} isKnown
 * @param {...(Node | string)} words
 */
function drawVerdict(isKnown, ...words) {
	const line = element("span", {}, ...words);
	// Left alone if it is the same, so that it keeps the focus and is not announced again.
	if (line.textContent !== verdict.textContent) verdict.replaceChildren(line);
	facts.hidden = !isKnown;
	lookup.showContent();
}

/**
 * Claims no more precision than is kept.
 * @param {Sighting} sighting
 */
function clockOf({ at, precision }) {
	return { day: "", hour: ` in the hour from ${clockMinute(at)}`, minute: ` at ${clockMinute(at)}` }[precision];
}
