// The events that one user has been in, each with its last time.

/** @import { Ask } from "./board.js" */
/** @import { Sighting } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
import { Card } from "./card.js";
import { find, setText, showItems } from "./dom.js";
import { eventRow } from "./events.js";
import { plural } from "./format.js";
import { selects } from "./scope.js";
import { clockMinute, fullDate, minuteMs } from "./time.js";

/**
 * @typedef {Sighting & {event: string}} Visit
 * @typedef {{id: string, asOf: string, visits: Visit[]}} UserEvents The newest visit comes first.
 */

export const eventsCard = new Card("user-events", ["user"]);

/** @type {UserEvents | undefined} */
let known;

/**
 * Redis looks into every event for this, so a reply serves for a minute, unless a newer answer contradicts it
 * or marks have just been removed.
 * @param {string} id
 * @param {Sighting | null | undefined} sighting The user's in the scope's event, just now.
 * @param {Scope} scope
 * @param {Ask} ask
 */
export async function eventsOf(id, sighting, { event, now, hasFreshRemoval }, ask) {
	if (known?.id === id && !hasFreshRemoval && Date.parse(now) - Date.parse(known.asOf) < minuteMs) {
		if (latestIn(event, known)?.at === sighting?.at) return known;
	}
	const { by_event: byUser } = await ask("v1/last-seen", { event: "*", by: "event" }, { ids: [id] });
	const visits = Object.entries(byUser?.[id] ?? {}).map(([name, seen]) => ({ ...seen, event: name }));
	visits.sort((a, b) => Date.parse(b.at) - Date.parse(a.at) || (a.event < b.event ? -1 : 1));
	known = { id, asOf: now, visits };
	return known;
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
	eventsCard.write(".note", `${plural(visits.length, "event")}, as of ${clockMinute(asOf)}.`);
	eventsCard.showContent();
}

/**
 * Claims no more precision than is kept.
 * @param {Sighting} sighting
 */
export function clockOf({ at, precision }) {
	return { day: "", hour: ` in the hour from ${clockMinute(at)}`, minute: ` at ${clockMinute(at)}` }[precision];
}
