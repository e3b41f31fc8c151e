// Reads and spells times. Replies carry the namespace's offset, so their
// wall-clock part is shown as it is and the browser's zone plays no part.

export const minuteMs = 60_000;
export const dayMs = 24 * 60 * minuteMs;

/**
 * Returns the milliseconds at which UTC shows what the namespace's clock does at a time.
 * @param {string} time
 */
export function wallClock(time) {
	return Date.parse(`${time.slice(0, 19)}Z`);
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

/**
 * Returns the date, such as 2026-03-08, a number of calendar days before a time.
 * @param {string} time
 * @param {number} days
 */
export function dateBefore(time, days) {
	return new Date(wallClock(time) - days * dayMs).toISOString().slice(0, 10);
}

/** @type {Record<string, number>} */
const unitMs = { d: dayMs, h: 60 * minuteMs, m: minuteMs };

/** @param {string} keep A retention such as "400d" or "1h30m", which is always whole minutes. */
export function keepMs(keep) {
	let total = 0;
	for (const [, amount, unit = ""] of keep.matchAll(/(\d+)([dhm])/g)) total += Number(amount) * (unitMs[unit] ?? 0);
	return total;
}
