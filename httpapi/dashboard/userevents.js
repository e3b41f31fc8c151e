// The events that one user has been in, each with its last time.

/** @import { Ask } from "./board.js" */
/** @import { Sighting } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
import { Card } from "./card.js";
import { find, setText, showItems } from "./dom.js";
import { eventRow } from "./events.js";
import { plural } from "./format.js";
import { selects } from "./scope.js";
import { clockMinute, fullDate } from "./time.js";

/**
 * @typedef {Sighting & {event: string}} Visit
 * @typedef {{id: string, asOf: string, removals: string, visits: Visit[]}} UserEvents The newest visit comes first.
 */

export const eventsCard = new Card("user-events", ["user"]);

/** @type {UserEvents | undefined} */
let known;

/** Has the next round look the events up again. */
export function forgetEvents() {
	known = undefined;
}

/**
 * Redis looks into every event for this, so a reply serves until a newer answer or a removal puts it in doubt.
 * @param {string} id
 * @param {Sighting | null | undefined} sighting The user's in the scope's event, just now.
 * @param {Scope} scope
 * @param {Ask} ask
 */
export async function eventsOf(id, sighting, { event, now, removals }, ask) {
	let events = known;
	if (events?.id !== id || events.removals !== removals || !takeIn(events, event, sighting)) {
		const { by_event: byUser } = await ask("v1/last-seen", { event: "*", by: "event" }, { ids: [id] });
		const visits = Object.entries(byUser?.[id] ?? {}).map(([name, seen]) => ({ ...seen, event: name }));
		events = { id, asOf: now, removals, visits };
		known = events;
	}
	events.visits.sort((a, b) => Date.parse(b.at) - Date.parse(a.at) || (a.event < b.event ? -1 : 1));
	return events;
}

/**
 * Brings the events in line with a sighting, and reports whether it could. A pattern's does not say which event has changed.
 * @param {UserEvents} events
 * @param {string} selector
 * @param {Sighting | null | undefined} sighting
 */
function takeIn(events, selector, sighting) {
	const listed = latestIn(selector, events);
	if (listed?.event === selector && sighting) Object.assign(listed, sighting);
	return listed?.at === sighting?.at;
}

/**
 * @param {string} selector An event or a pattern.
 * @param {UserEvents} events
 */
export function latestIn(selector, { visits }) {
	return visits.find(({ event }) => selects(selector, event));
}

/** @param {UserEvents} events */
export function drawEvents({ asOf, visits }) {
	if (visits.length === 0) return eventsCard.showEmpty("None in what is kept.");
	const names = visits.map(({ event }) => event);
	const rows = showItems(find("ol", HTMLElement, eventsCard.root), names, eventRow);
	for (const visit of visits) {
		const time = rows.get(visit.event)?.lastElementChild;
		if (time) setText(time, fullDate(visit.at) + clockOf(visit));
	}
	eventsCard.write(
		".note",
		`${plural(visits.length, "event")}, as of ${clockMinute(asOf)}. Look up again to renew them.`,
	);
	eventsCard.showContent();
}

/**
 * Claims no more precision than is kept.
 * @param {Sighting} sighting
 */
export function clockOf({ at, precision }) {
	return { day: "", hour: ` in the hour from ${clockMinute(at)}`, minute: ` at ${clockMinute(at)}` }[precision];
}
