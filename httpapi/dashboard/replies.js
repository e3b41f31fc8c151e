// The JSON of the routes that the page reads. Times are RFC 3339 in the namespace's zone.

/**
 * @typedef {{code: string, message: string}} Notice
 * @typedef {{from: string, to: string, warnings?: Notice[]}} Coverage
 * @typedef {{from: string, to: string, count: number, partial: boolean}} Point
 * @typedef {{from: string, to: string, size: number, returned: number[], partial: boolean}} Cohort
 * @typedef {{at: string, precision: "minute" | "hour" | "day"}} Sighting
 */

/**
 * @typedef {object} Status
 * @property {string} now
 * @property {string} [zone] Absent, like keep and format, until Redis has answered once.
 * @property {{minutes: string, hours: string, days: string}} [keep]
 * @property {number} [format]
 * @property {boolean} [simulated]
 * @property {boolean} redis_reachable
 * @property {string} [trouble]
 * @property {number} pending_marks
 * @property {number} pending_bytes
 * @property {number} oldest_pending_seconds
 * @property {boolean} refusing
 * @property {string} [last_flush]
 * @property {number} failed_flushes
 * @property {number} repairs
 * @property {number} spool_bytes
 * @property {Record<string, number>} refused
 */

/**
 * @typedef {{
 *   "v1/status": Status,
 *   "v1/events": {events: string[]},
 *   "v1/active/count": Coverage & {count: number},
 *   "v1/series": Coverage & {points: Point[]},
 *   "v1/retention": Coverage & {cohorts: Cohort[]},
 *   "v1/last-seen": Coverage & {last_seen: Record<string, Sighting | null>},
 * }} Replies
 */

export {};
