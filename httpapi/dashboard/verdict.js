// What the look-up of a user says of them, in sentences.

/** @import { Sighting } from "./replies.js" */
/** @import { UserEvents } from "./userevents.js" */
import { element } from "./dom.js";
import { chosenGroups } from "./filters.js";
import { userLink } from "./people.js";
import { fullDate } from "./time.js";
import { clockOf, latestIn } from "./userevents.js";

/** @typedef {(Node | string)[]} Words */

/** @param {string} text An ID or an event. */
const code = (text) => element("code", {}, element("bdi", {}, text));

/** @param {Sighting} sighting */
const when = (sighting) => `on ${fullDate(sighting.at)}${clockOf(sighting)}`;

/**
 * Says when the user was last seen in an event or a pattern, and where they have been since.
 * @param {string} event
 * @param {UserEvents} events
 * @param {string} since The start of what is kept.
 * @returns {Words}
 */
export function lastSeenWords(event, events, since) {
	const { id } = events;
	const own = latestIn(event, events);
	const [latest] = events.visits;
	const words = own
		? [code(id), " was last seen in ", code(own.event), ` ${when(own)}.`]
		: [code(id), " has no record in what is kept of ", code(event), `, since ${fullDate(since)}.`];
	if (latest && latest.at !== own?.at) words.push(" Their latest event is ", code(latest.event), `, ${when(latest)}.`);
	const trimmed = id.trim();
	if (!latest && trimmed && trimmed !== id)
		return [...words, " This ID has a space at one end. Try ", userLink(trimmed), "."];
	return words;
}

/**
 * The filters change nothing about one user, but decide whether the other views count them.
 * @param {UserEvents} events
 * @returns {Words}
 */
export function filterWords(events) {
	const [only, except] = [chosenGroups("only"), chosenGroups("except")];
	const lacking = only.find((group) => !latestIn(group, events));
	const barring = except.find((group) => latestIn(group, events));
	if (lacking) return ["The filters leave them out, since they are not in ", code(lacking), "."];
	if (barring) return ["The filters leave them out, since they are in ", code(barring), "."];
	return only.length + except.length > 0 ? ["They pass the filters."] : [];
}
