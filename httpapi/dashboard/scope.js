// What a view asks about: one event or pattern, in a namespace that keeps only so much.

/** @import { Status } from "./replies.js" */
import { addDays, dayMs, keepMs, minuteMs } from "./time.js";

const onlineMinutes = 5;

/** The shortfalls by which marks go that an earlier answer had. */
const removalCodes = ["erased", "dropped", "dropping", "removed", "data_lost", "evicted"];

/**
 * @typedef {object} Scope
 * @property {string} event
 * @property {string} now The server's time.
 * @property {string} today
 * @property {string} online The duration for which a user counts as online.
 * @property {number} keepMinutesMs
 * @property {number} keepDaysMs
 * @property {string} removals Changes whenever marks are removed or lost.
 * @property {boolean | undefined} hasConnections Undefined if that is not known.
 *   Asking who is connected has the server follow them all, so it is left alone if nobody can be.
 */

/**
 * Throws unless the server can answer.
 * @param {string} event
 * @param {Status} status
 * @returns {Scope}
 */
export function scopeOf(event, { now, keep, usage, trouble, shortfalls = [], redis_reachable: reachable }) {
	if (!keep || !reachable) throw new Error(trouble ?? "Redis has not answered yet.");
	const keepMinutesMs = keepMs(keep.minutes);
	// A window that outlasts the minutes would be widened to the hour.
	const online = `${Math.min(onlineMinutes, keepMinutesMs / minuteMs)}m`;
	const hasConnections = usage?.connection_holders === undefined ? undefined : usage.connection_holders > 0;
	const removed = shortfalls.filter(({ code }) => removalCodes.includes(code));
	const removals = JSON.stringify(removed.map(({ code, at, count }) => [code, at, count]));
	const keepDaysMs = keepMs(keep.days);
	return { event, now, today: now.slice(0, 10), online, keepMinutesMs, keepDaysMs, removals, hasConnections };
}

/**
 * Reports whether a number of calendar days, ending with today, are kept.
 * @param {Scope} scope
 * @param {number} days
 */
export function keepsDays(scope, days) {
	return days === 1 || scope.keepDaysMs >= days * dayMs;
}

/**
 * Returns the window of a number of calendar days that end with today, or of all that is kept if that is less.
 * It is of whole days, so that the server can reuse its answer past the minute.
 * @param {Scope} scope
 * @param {number} days
 * @returns {Record<string, string>}
 */
export function lastDays(scope, days) {
	const { today } = scope;
	return keepsDays(scope, days) ? { from: addDays(today, 1 - days), to: addDays(today, 1) } : { period: "all" };
}

/**
 * Returns a window of the last five to ten minutes. It stands still for five and reaches ahead, so that
 * the server follows its minutes through the journal, and reads none of them from Redis when it begins.
 * @param {Scope} scope
 * @returns {Record<string, string>}
 */
export function lately({ now, online, keepMinutesMs }) {
	const strideMs = onlineMinutes * minuteMs;
	if (keepMinutesMs < 2 * strideMs) return { last: online };
	const edge = (/** @type {number} */ strides) =>
		new Date((Math.floor(Date.parse(now) / strideMs) + strides) * strideMs).toISOString();
	// Just after a raise of the retention, some of these minutes may have expired.
	return { from: edge(-1), to: edge(2), widen: "true" };
}

/**
 * @param {string} selector An event or a pattern.
 * @param {string} event
 */
export function selects(selector, event) {
	return selector.endsWith("*") ? event.startsWith(selector.slice(0, -1)) : event === selector;
}
