// The view of one user: when they were last seen, their events, their streaks, and a year's calendar.

/** @import { Answer, Ask, View } from "./board.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Words } from "./verdict.js" */
import { choice, followAddress, go } from "./address.js";
import { hurry } from "./board.js";
import { drawCalendar } from "./calendar.js";
import { Card } from "./card.js";
import { connectionWords } from "./connected.js";
import { element, find } from "./dom.js";
import { plural } from "./format.js";
import { Tile } from "./tile.js";
import { addDays, dateOf, fullDate } from "./time.js";
import { clockOf, drawEvents, eventsCard, eventsOf, forgetEvents } from "./userevents.js";
import { filterWords, lastSeenWords } from "./verdict.js";

const input = find("#user", HTMLInputElement);
const zones = find("#zone", HTMLSelectElement);
const facts = find("#user-facts", HTMLElement);
const verdict = find("#lookup output", HTMLOutputElement);

const lookup = new Card("lookup", ["user"]);
const seen = new Tile("seen", ["user"]);
const streak = new Tile("streak", ["user", "zone"]);
const longest = new Tile("longest", ["user", "zone"]);
const total = new Tile("total", ["user", "zone"]);
const calendar = new Card("calendar", ["user", "zone", "year"]);

/** @returns {View} */
export function userView() {
	find("form", HTMLFormElement, lookup.root).addEventListener("submit", (submission) => {
		submission.preventDefault();
		forgetEvents();
		hurry();
		go({ user: input.value, year: "" }); // IDs are compared exactly, so the text is not trimmed
	});
	zones.append(...Intl.supportedValuesOf("timeZone").map((zone) => element("option", {}, zone)));
	zones.addEventListener("change", () => go({ zone: zones.value }));
	followAddress(() => {
		// Only a new default replaces the text, so that another choice leaves alone what is being typed.
		if (input.defaultValue !== choice("user")) input.value = input.defaultValue = choice("user");
		const zone = choice("zone");
		// Browsers differ in the names that they list.
		if (![...zones.options].some(({ value }) => value === zone)) zones.append(element("option", {}, zone));
		zones.value = zone;
	});
	return {
		cards: [lookup, eventsCard, seen, streak, longest, total, calendar],
		everyMs: 5000,
		round,
		follow: forgetEvents,
	};
}

/**
 * @param {Scope} scope
 * @param {Ask} ask
 * @returns {AsyncGenerator<Answer>}
 */
async function* round(scope, ask) {
	const { event } = scope;
	const id = choice("user");
	if (!id) {
		yield [lookup, () => drawVerdict(false, [["Enter an ID, or choose a user in any list."]])];
		yield [eventsCard, () => eventsCard.showEmpty("No user is chosen.")];
		return;
	}
	const { last_seen: sightings, from } = await ask("v1/last-seen", { event }, { ids: [id] });
	const sighting = sightings[id];
	const events = await eventsOf(id, sighting, scope, ask);
	const lines = [lastSeenWords(event, events, from), await connectionWords(id, scope, ask), await filterWords(id, ask)];
	yield [lookup, () => drawVerdict(Boolean(sighting), lines)];
	yield [eventsCard, () => drawEvents(events)];
	if (!sighting) return;

	const activity = await ask("v1/activity", { event, id, ...(choice("zone") && { zone: choice("zone") }) });
	const dates = activity.active.map(dateOf);
	const today = addDays(activity.to, -1);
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
 * @param {boolean} isKnown
 * @param {Words[]} sentences
 */
function drawVerdict(isKnown, sentences) {
	const lines = sentences.filter((words) => words.length > 0).map((words) => element("span", {}, ...words));
	// Left alone if it is the same, so that it keeps the focus and is not announced again.
	if (lines.map((line) => line.textContent).join("") !== verdict.textContent) verdict.replaceChildren(...lines);
	facts.hidden = !isKnown;
	lookup.showContent();
}
