// The tiles: online now, DAU, WAU and MAU.

/** @import { Scope } from "./scope.js" */
import { ask } from "./api.js";
import { Card } from "./card.js";
import { find, setText } from "./dom.js";
import { span, whole } from "./format.js";
import { panel } from "./panel.js";
import { keepsDays, lastDays } from "./scope.js";
import { clockMinute, minuteMs, shortDate } from "./time.js";

const onlineMinutes = 5;

/**
 * Lets all viewers share one count a second, except in an outage, which a count from just before it would hide.
 * @param {Scope} scope
 * @param {Record<string, string>} window
 * @param {AbortSignal} signal
 */
function askCount({ event, redisReachable }, window, signal) {
	return ask("v1/active/count", { event, ...window, ...(redisReachable && { max_age: "1s" }) }, signal);
}

/**
 * @param {Card} card
 * @param {number} count
 * @param {string} note
 */
function showCount(card, count, note) {
	setText(find(".figure", HTMLElement, card.root), whole(count));
	setText(find(".note", HTMLElement, card.root), note);
	card.showContent();
}

export function onlinePanel() {
	const card = new Card("online");
	return panel(card, {
		everyMs: 1000,
		light: true,
		load(scope, signal) {
			// A window that outlasts the minutes would be widened to the hour.
			const minutes = Math.min(onlineMinutes, scope.keepMinutesMs / minuteMs);
			return askCount(scope, { last: `${minutes}m` }, signal);
		},
		render: (reply) => showCount(card, reply.count, `Active since ${clockMinute(reply.from)}`),
	});
}

/**
 * Counts the distinct users of a number of calendar days that end with today.
 * @param {string} id
 * @param {number} days
 */
export function activeUsersPanel(id, days) {
	const card = new Card(id);
	return panel(card, {
		everyMs: 5000,
		obstacle: (scope) =>
			keepsDays(scope, days) ? undefined : `Needs ${days} days; the namespace keeps ${span(scope.keepDaysMs)}.`,
		load: (scope, signal) => askCount(scope, lastDays(scope, days), signal),
		render: (reply) => showCount(card, reply.count, `Since ${shortDate(reply.from)}, ${clockMinute(reply.from)}`),
	});
}
