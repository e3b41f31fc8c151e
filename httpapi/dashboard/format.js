// Spells numbers and errors for people.

import { dayMs, minuteMs } from "./time.js";

export const whole = new Intl.NumberFormat("en").format;
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 2 }).format;

/**
 * @param {number} amount
 * @param {string} noun
 */
export function plural(amount, noun) {
	return `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/**
 * Never rounds somebody to nobody, or nearly all to all.
 * @param {number} share From 0 to 1.
 */
export function percent(share) {
	if (share > 0 && share < 0.005) return "<1%";
	if (share < 1 && share >= 0.995) return ">99%";
	return `${Math.round(share * 100)}%`;
}

/**
 * Spells a share as the command line does.
 * @param {number} share From 0 to 1.
 */
export function exactPercent(share) {
	const amount = 100 * share;
	// Go rounds an exact half to the even digit, and toFixed rounds it up.
	return `${Number((amount % 1 === 0.25 ? amount - 0.01 : amount).toFixed(1))}%`;
}

/** @param {number} amount */
export function bytes(amount) {
	if (amount < 1024) return `${amount} B`;
	return amount < 2 ** 20 ? `${(amount / 1024).toFixed(1)} KiB` : `${(amount / 2 ** 20).toFixed(1)} MiB`;
}

/**
 * Spells a length of time in the largest unit of which it has two.
 * @param {number} ms
 */
export function span(ms) {
	if (ms >= 2 * dayMs) return plural(Math.floor(ms / dayMs), "day");
	if (ms >= 120 * minuteMs) return plural(Math.floor(ms / (60 * minuteMs)), "hour");
	if (ms >= 2 * minuteMs) return plural(Math.floor(ms / minuteMs), "minute");
	return plural(Math.max(0, Math.floor(ms / 1000)), "second");
}

/** @param {number} ms */
export function ago(ms) {
	return ms < 2000 ? "Just now" : `${span(ms)} ago`;
}

/** @param {unknown} error */
export function messageOf(error) {
	return error instanceof Error ? error.message : String(error);
}
