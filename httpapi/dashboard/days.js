// Which dates hold an event's marks.

/** @import { Ask } from "./board.js" */
/** @import { Days } from "./replies.js" */
import { selects } from "./scope.js";

/** Redis reads every event for this, so the reply is kept for longer the more there are. */
const keptMsPerEvent = 15;

/** @type {{days: Record<string, Days>, until: number, asked: Set<string>} | undefined} */
let known;

/** Has the next question go to the server, as when a day may have expired. */
export function forgetDays() {
	known = undefined;
}

/**
 * @param {string} event An event or a pattern.
 * @param {Ask} ask
 * @returns {Promise<{own: Days | undefined, any: Days & {event: string} | undefined, events: string[]}>}
 *   Without days of its own, any has those of all events together. The events are those selected that have marks.
 */
export async function daysOf(event, ask) {
	if (!known || performance.now() > known.until || mayBeNewer(event, known)) {
		const { events, days = {} } = await ask("v1/events", { days: "true" });
		known = { days, until: performance.now() + keptMsPerEvent * events.length, asked: new Set() };
	}
	known.asked.add(event);
	const entries = Object.entries(known.days);
	const selected = entries.filter(([name]) => selects(event, name));
	const own = joined(selected);
	const all = own ?? joined(entries);
	const only = entries.length === 1 ? entries[0]?.[0] : undefined;
	return { own, any: all && { ...all, event: own ? event : (only ?? "*") }, events: selected.map(([name]) => name) };
}

/**
 * An event that has just been chosen may be newer than the reply, which must not have it pass for one without marks.
 * @param {string} event
 * @param {NonNullable<typeof known>} reply
 */
function mayBeNewer(event, { days, asked }) {
	return !asked.has(event) && !Object.keys(days).some((name) => selects(event, name));
}

/** @param {[string, Days][]} entries */
function joined(entries) {
	const dates = entries.flatMap(([, { first, last }]) => [first, last]).sort();
	const [first, last] = [dates[0], dates.at(-1)];
	return first && last ? { first, last } : undefined;
}
