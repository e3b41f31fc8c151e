// What the look-up of a user says of them, in sentences.

/** @import { Ask } from "./board.js" */
/** @import { Sighting } from "./replies.js" */
/** @import { UserEvents } from "./userevents.js" */
import { code } from "./dom.js";
import { chosenGroups, filterKinds, isFiltered } from "./filters.js";
import { userLink } from "./people.js";
import { clockMinute, fullDate } from "./time.js";
import { clockOf, latestIn } from "./userevents.js";

/** @typedef {(Node | string)[]} Words */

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
	if (latest && latest.at !== own?.at)
		words.push(` As of ${clockMinute(events.asOf)}, their latest event is `, code(latest.event), `, ${when(latest)}.`);
	const trimmed = id.trim();
	if (!latest && trimmed && trimmed !== id)
		return [...words, " This ID has a space at one end. Try ", userLink(trimmed), "."];
	return words;
}

/**
 * The filters change nothing about one user, but decide whether the other views count them.
 * Each group is asked anew, so that this agrees with those views, and warns of the same unknown events.
 * @param {string} id
 * @param {Ask} ask
 * @returns {Promise<Words>}
 */
export async function filterWords(id, ask) {
	/** @type {Words | undefined} */
	let exclusion;
	for (const kind of filterKinds) {
		for (const group of chosenGroups(kind)) {
			const { last_seen: sightings } = await ask("v1/last-seen", { event: group }, { ids: [id] });
			const isMember = Boolean(sightings[id]);
			if (isMember === (kind === "only")) continue;
			exclusion ??= [`The filters leave them out, since they are ${isMember ? "in" : "not in"} `, code(group), "."];
		}
	}
	return exclusion ?? (isFiltered() ? ["They pass the filters."] : []);
}
