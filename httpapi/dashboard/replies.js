// The JSON of the routes that the page reads. Times are RFC 3339 in the namespace's zone.

/**
 * @typedef {{code: string, message: string}} Notice
 * @typedef {{from: string, to: string, warnings?: Notice[]}} Coverage
 * @typedef {{from: string, to: string, count: number, counts?: Record<string, number>, partial: boolean}} Point
 * @typedef {{from: string, to: string, size: number, returned: number[], partial: boolean}} Cohort
 * @typedef {{at: string, precision: "minute" | "hour" | "day"}} Sighting
 * @typedef {{first: string, last: string}} Days Dates, both included.
 * @typedef {Coverage & {ids: string[], count: number, next_cursor?: string}} Listing
 * @typedef {{joined: string[], left: string[], count: number, as_of: string}} Change
 * @typedef {Record<"streak" | "longest_streak", number> & Record<"streak_partial" | "longest_streak_partial", boolean>} Streaks
 * @typedef {Coverage & Streaks & {active: string[]}} Activity
 * @typedef {Coverage & {users: number[], partial: boolean}} Frequency
 * @typedef {Omit<Point, "count" | "counts"> & Record<"new" | "returning" | "resurrected" | "dormant", number>} LifecyclePoint
 * @typedef {Coverage & {points: LifecyclePoint[], known_since: string}} Lifecycle
 * @typedef {Record<"names" | "max_names" | "events" | "max_events" | "unfolded_bytes", number> & {connection_holders?: number}} Usage
 * @typedef {Notice & {from?: string, at?: string, count?: number}} Shortfall
 * @typedef {{name: string, event: string, waiting: number, unacknowledged: number, position?: string}} ArrivalGroup
 * @typedef {Record<"datagrams" | "marks" | "ignored", number> & {refused: Record<string, number>, dropped?: number}} StatsD
 */

/**
 * @typedef {object} Status
 * @property {string} version
 * @property {"redis" | "folder" | "ephemeral"} store
 * @property {string} now
 * @property {string} [zone] Absent, like keep and format, until Redis has answered once.
 * @property {string} [utc_offset] The zone's at present, such as UTC-08:00.
 * @property {{minutes: string, hours: string, days: string}} [keep]
 * @property {number} [format]
 * @property {boolean} [simulated]
 * @property {boolean} redis_reachable
 * @property {string} [trouble]
 * @property {string} [redis_trouble]
 * @property {Shortfall[]} [shortfalls]
 * @property {number} [connections]
 * @property {string} [connection_trouble]
 * @property {number} pending_marks
 * @property {number} pending_bytes
 * @property {number} oldest_pending_seconds
 * @property {boolean} refusing
 * @property {string} [last_flush]
 * @property {number} failed_flushes
 * @property {number} repairs
 * @property {number} spool_bytes
 * @property {Record<string, number>} refused
 * @property {Record<string, number>} refused_requests
 * @property {Usage} [usage]
 * @property {ArrivalGroup[]} [arrival_groups]
 * @property {StatsD} [statsd]
 * @property {Notice[]} [warnings]
 */

/**
 * @typedef {{
 *   "v1/status": Status,
 *   "v1/events": {events: string[], days?: Record<string, Days>},
 *   "v1/counts": Coverage & {counts: Record<string, number>},
 *   "v1/active": Listing,
 *   "v1/segment": Listing,
 *   "v1/activity": Activity,
 *   "v1/frequency": Frequency,
 *   "v1/lifecycle": Lifecycle,
 *   "v1/active/count": Coverage & {count: number},
 *   "v1/series": Coverage & {points: Point[]},
 *   "v1/retention": Coverage & {cohorts: Cohort[]},
 *   "v1/active/check": Coverage & {active: Record<string, boolean>},
 *   "v1/last-seen": Coverage & {last_seen: Record<string, Sighting | null>, by_event?: Record<string, Record<string, Sighting>>},
 * }} Replies
 */

export {};
