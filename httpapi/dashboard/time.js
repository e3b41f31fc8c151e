// Reads and spells times and dates. Replies carry the namespace's offset, so their
// wall-clock part is shown as it is and the browser's zone plays no part.

export const minuteMs = 60_000;
export const dayMs = 24 * 60 * minuteMs;

/** The epoch was a Thursday. */
const firstMondayMs = 4 * dayMs;

/**
 * Returns the milliseconds at which UTC shows what the namespace's clock does at a time or a date.
 * @param {string} time
 */
export function wallClock(time) {
	return Date.parse(time.length > 10 ? `${time.slice(0, 19)}Z` : time);
}

/** @param {Intl.DateTimeFormatOptions} options */
function speller(options) {
	const format = new Intl.DateTimeFormat("en", { ...options, timeZone: "UTC" });
	return (/** @type {string} */ time) => format.format(wallClock(time));
}

export const shortDate = speller({ month: "short", day: "numeric" });
export const weekdayDate = speller({ weekday: "short", month: "short", day: "numeric" });
export const fullDate = speller({ year: "numeric", month: "short", day: "numeric" });
export const monthAndYear = speller({ year: "numeric", month: "short" });
export const clockMinute = speller({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const clockSecond = speller({ hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

/** @param {string} time */
export const dateOf = (time) => time.slice(0, 10);

/** @param {...string} dates */
export const earlier = (...dates) => dates.toSorted()[0] ?? "";

/** @param {...string} dates */
export const later = (...dates) => dates.toSorted().at(-1) ?? "";

/** @param {string} text */
export const isDate = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));

/**
 * Returns a date such as 2026-03-08.
 * @param {string} time
 * @param {number} days
 */
export function addDays(time, days) {
	return dateOf(new Date(wallClock(time) + days * dayMs).toISOString());
}

/**
 * Numbers the days so that each Monday is a multiple of 7.
 * @param {string} time
 */
export function dayNumber(time) {
	return Math.floor((wallClock(time) - firstMondayMs) / dayMs);
}

/**
 * @param {string} first
 * @param {string} last Included.
 */
export function dateRange(first, last) {
	if (dateOf(first) === dateOf(last)) return fullDate(first);
	return `${(first.slice(0, 4) === last.slice(0, 4) ? shortDate : fullDate)(first)} – ${fullDate(last)}`;
}

/** @type {Record<string, number>} */
const unitMs = { d: dayMs, h: 60 * minuteMs, m: minuteMs };

/** @param {string} keep A duration such as "400d" or "1h30m", in whole minutes. */
export function keepMs(keep) {
	let total = 0;
	for (const [, amount, unit = ""] of keep.matchAll(/(\d+)([dhm])/g)) total += Number(amount) * (unitMs[unit] ?? 0);
	return total;
}
