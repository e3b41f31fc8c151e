// The Health view's card of arrival groups, which is there only while there are any.

/** @import { ArrivalGroup, Status } from "./replies.js" */
import { Card } from "./card.js";
import { element, find } from "./dom.js";
import { drawRows } from "./facts.js";
import { span, whole } from "./format.js";
import { minuteMs } from "./time.js";

/** As in the alert rules of docs/monitoring.md. */
const farBehindMs = 10 * minuteMs;

export const backlogCard = new Card("backlog");

/** @param {Status} status */
export function showBacklog({ usage, arrival_groups: groups = [], now }) {
	if (!usage) return backlogCard.showFailure();
	backlogCard.root.hidden = groups.length === 0;
	const rows = groups.map((group) => {
		const lag = lagOf(group, now);
		const behind = lag > 0 ? span(lag) : "Under 2 minutes";
		return element(
			"tr",
			{},
			element("th", { scope: "row" }, group.name, " ", element("bdi", { className: "note" }, group.event)),
			element("td", {}, whole(group.waiting)),
			element("td", {}, whole(group.unacknowledged)),
			element("td", { className: lag > farBehindMs ? "warn" : "" }, group.position ? behind : "Starting"),
		);
	});
	drawRows(find("tbody", HTMLElement, backlogCard.root), rows);
	backlogCard.showContent();
}

/** @param {Status} status */
export function hasGroupFarBehind({ arrival_groups: groups = [], now }) {
	return groups.some((group) => lagOf(group, now) > farBehindMs);
}

/**
 * A position is the start of a minute, and may be a few seconds old, so a lag of under two minutes counts as none.
 * @param {ArrivalGroup} group
 * @param {string} now
 */
function lagOf({ position }, now) {
	const lag = position ? Date.parse(now) - Date.parse(position) : 0;
	return lag < 2 * minuteMs ? 0 : lag;
}
