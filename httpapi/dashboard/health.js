// Shows the server's status: the flusher's card, the outage notice and the masthead's labels.

/** @import { Status } from "./replies.js" */
import { Card } from "./card.js";
import { element, find, setText } from "./dom.js";
import { ago, bytes, messageOf, plural, whole } from "./format.js";
import { clockMinute, clockSecond, weekdayDate } from "./time.js";

/** @typedef {{name: string, value: string, note: string, tone?: "good" | "warn" | "bad"}} Fact */

const card = new Card("health");
const outage = find("#outage", HTMLElement);
const clock = find("#clock", HTMLElement);

/** @param {Status | Error | undefined} status Undefined while it is not known. */
export function showHealth(status) {
	if (status === undefined || status instanceof Error) {
		setText(clock, "");
		setText(outage, status ? `${messageOf(status)} Trying again.` : "");
		return status ? card.showError(status) : card.showLoading();
	}
	find("#simulated", HTMLElement).hidden = !status.simulated;
	find("#upgrade", HTMLElement).hidden = status.format !== 1;
	setText(clock, status.zone ? `${weekdayDate(status.now)} · ${clockMinute(status.now)} ${status.zone}` : "");
	setText(outage, troubleOf(status));
	find("dl", HTMLElement, card.root).replaceChildren(
		...factsOf(status).map(({ name, value, note, tone = "" }) =>
			element(
				"div",
				{},
				element("dt", {}, name),
				element("dd", { className: `value ${tone}` }, value),
				element("dd", { className: "note" }, note),
			),
		),
	);
	card.showContent();
}

/** @param {Status} status */
function troubleOf({ redis_reachable, refusing, trouble }) {
	const sentences = [
		!redis_reachable && "Nothing can be counted, and marks wait, until Redis answers.",
		refusing && "New marks are being refused.",
		trouble,
	];
	return sentences.filter(Boolean).join(" ");
}

/**
 * @param {Status} status
 * @returns {Fact[]}
 */
function factsOf(status) {
	const { pending_marks: pending, last_flush: lastFlush, redis_reachable: reachable } = status;
	const refusals = Object.entries(status.refused).filter(([, marks]) => marks > 0);
	return [
		{
			name: "Redis",
			value: reachable ? "Reachable" : "Unreachable",
			note: plural(status.repairs, "repair"),
			tone: reachable ? "good" : "bad",
		},
		{
			name: "Pending marks",
			value: whole(pending),
			note: [
				pending > 0
					? `${bytes(status.pending_bytes)}, oldest ${status.oldest_pending_seconds.toFixed(1)} s`
					: "None in memory",
				...(status.spool_bytes > 0 ? [`${bytes(status.spool_bytes)} spooled`] : []),
			].join("; "),
		},
		{
			name: "Last flush",
			value: lastFlush ? ago(Date.parse(status.now) - Date.parse(lastFlush)) : "None yet",
			note: `${lastFlush ? `At ${clockSecond(lastFlush)}; ` : ""}${whole(status.failed_flushes)} failed`,
		},
		{
			name: "Refused marks",
			value: whole(refusals.reduce((sum, [, marks]) => sum + marks, 0)),
			note: refusals.map(([code, marks]) => `${whole(marks)} ${code}`).join(", ") || "All were accepted",
			tone: refusals.length > 0 ? "warn" : undefined,
		},
	];
}
