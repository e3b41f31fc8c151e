// What a panel asks about: one event, in a namespace that keeps only so much.

/** @import { Status } from "./replies.js" */
import { dateBefore, dayMs, keepMs } from "./time.js";

/**
 * @typedef {object} Scope
 * @property {string} event
 * @property {string} now The server's time.
 * @property {boolean} redisReachable
 * @property {number} keepMinutesMs
 * @property {number} keepDaysMs
 */

/**
 * Throws until the server knows the namespace's settings.
 * @param {string} event
 * @param {Status} status
 * @returns {Scope}
 */
export function scopeOf(event, { now, keep, trouble, redis_reachable: redisReachable }) {
	if (!keep) throw new Error(trouble ?? "Redis has not answered yet.");
	return { event, now, redisReachable, keepMinutesMs: keepMs(keep.minutes), keepDaysMs: keepMs(keep.days) };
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
 * @param {Scope} scope
 * @param {number} days
 * @returns {Record<string, string>}
 */
export function lastDays(scope, days) {
	return keepsDays(scope, days) ? { from: dateBefore(scope.now, days - 1) } : { period: "all" };
}
