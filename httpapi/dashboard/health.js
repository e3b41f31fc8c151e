// Shows the server's status: the Health view, the banner and the masthead's labels.

/** @import { Notice, StatsD, Status } from "./replies.js" */
import { AccessError } from "./api.js";
import { showTrouble } from "./banner.js";
import { Card } from "./card.js";
import { element, find, setText } from "./dom.js";
import { ago, bytes, percent, plural, whole } from "./format.js";
import { clockMinute, clockSecond, fullDate, weekdayDate } from "./time.js";

/** @typedef {{name: string, value: string, note: string, tone?: "good" | "warn" | "bad", share?: number}} Fact */

/** As in the alert rules of docs/monitoring.md. */
const nearlyFull = 0.8;

const processCard = new Card("process");
const namespaceCard = new Card("namespace");
const clock = find("#clock", HTMLElement);
const flag = find("#to-health .flag", HTMLElement);

/** How many statuses in a row have had no answer from Redis. */
let unanswered = 0;

/** Says that the status is overdue, and so are the figures, until showHealth is called again. */
export function showLateness() {
	document.body.classList.add("late");
	showTrouble("server", "The server is not answering, so these figures may be out of date.");
	processCard.showFailure();
	namespaceCard.showFailure();
}

/** @param {Status | Error | undefined} status Undefined while it is not known. */
export function showHealth(status) {
	document.body.classList.remove("late");
	if (status === undefined || status instanceof Error) {
		setText(clock, "");
		showTrouble("server", status ? status.message + (status instanceof AccessError ? "" : " Trying again.") : "");
		for (const card of [processCard, namespaceCard]) status ? card.showFailure() : card.showLoading();
		return;
	}
	find("#simulated", HTMLElement).hidden = !status.simulated;
	// The sign in a name such as Etc/GMT+8 is the reverse of its offset.
	const zone = status.zone?.startsWith("Etc/GMT") ? `${status.zone} (${status.utc_offset})` : status.zone;
	setText(clock, zone ? `${weekdayDate(status.now)} · ${clockMinute(status.now)} ${zone}` : "");
	// A Redis that hangs counts as reachable until a call to it has timed out.
	unanswered = status.redis_reachable && !status.usage ? unanswered + 1 : 0;
	const isSlow = unanswered > 1;
	document.body.classList.toggle("late", isSlow);
	showTrouble(
		"server",
		troubleOf(status) || (isSlow ? "Redis is slow to answer, so these figures may be out of date." : ""),
	);
	drawFacts(processCard, factsOfProcess(status, isSlow));
	const facts = factsOfNamespace(status);
	if (facts.length > 0) drawFacts(namespaceCard, facts);
	else namespaceCard.showFailure();
	if (facts.length > 0) flag.hidden = !facts.some(({ tone }) => tone === "warn" || tone === "bad");
}

/**
 * @param {Card} card
 * @param {Fact[]} facts
 */
function drawFacts(card, facts) {
	const shown = find("dl", HTMLElement, card.root);
	const rows = facts.map(({ name, value, note, tone = "", share }) =>
		element(
			"div",
			{},
			element("dt", {}, name),
			element("dd", { className: `value ${tone}` }, value),
			...(share === undefined
				? []
				: [element("dd", {}, element("meter", { value: share, high: nearlyFull, ariaLabel: name }))]),
			element("dd", { className: "note" }, note),
		),
	);
	// Only what has changed is replaced, so that the rest can be selected and copied.
	rows.forEach((row, i) => {
		const old = shown.children[i];
		if (!old) shown.append(row);
		else if (!old.isEqualNode(row)) old.replaceWith(row);
	});
	while (shown.children.length > rows.length) shown.lastElementChild?.remove();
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
 * @param {boolean} isSlow
 * @returns {Fact[]}
 */
function factsOfProcess(status, isSlow) {
	const { pending_marks: pending, last_flush: lastFlush, redis_reachable: reachable } = status;
	return [
		{
			name: "Redis",
			value: isSlow ? "Slow" : reachable ? "Reachable" : "Unreachable",
			note: plural(status.repairs, "repair"),
			tone: isSlow ? "warn" : reachable ? "good" : "bad",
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
		refusals("Refused marks", status.refused),
		refusals("Refused requests", status.refused_requests),
		...(status.warnings ?? []).map(warning),
		...(status.statsd ? factsOfStatsD(status.statsd) : []),
	];
}

/**
 * @param {Notice} notice
 * @returns {Fact}
 */
function warning({ code, message }) {
	return { name: "Warning", value: code, note: message, tone: "warn" };
}

/**
 * @param {StatsD} counts
 * @returns {Fact[]}
 */
function factsOfStatsD({ datagrams, marks, ignored, refused, dropped }) {
	const lossNote = dropped ? "Their marks are lost. Give the sidecar more CPU, or use HTTP batches." : "None";
	return [
		{
			name: "StatsD marks",
			value: whole(marks),
			note: `In ${plural(datagrams, "datagram")}; ${plural(ignored, "line")} ignored`,
		},
		refusals("Refused StatsD lines", refused),
		{
			name: "Dropped datagrams",
			value: dropped === undefined ? "Unknown" : whole(dropped),
			note: dropped === undefined ? "This system does not tell" : lossNote,
			tone: dropped ? "bad" : undefined,
		},
	];
}

/**
 * @param {string} name
 * @param {Record<string, number>} byCode
 * @returns {Fact}
 */
function refusals(name, byCode) {
	const counts = Object.entries(byCode).filter(([, count]) => count > 0);
	return {
		name,
		value: whole(counts.reduce((sum, [, count]) => sum + count, 0)),
		note: counts.map(([code, count]) => `${whole(count)} ${code}`).join(", ") || "None",
		tone: counts.length > 0 ? "warn" : undefined,
	};
}

/**
 * @param {Status} status
 * @returns {Fact[]} None unless Redis has answered.
 */
function factsOfNamespace({ usage, keep, format }) {
	if (!usage || !keep) return [];
	const { evicted_at: evictedAt } = usage;
	return [
		limit("Names", usage.names, usage.max_names, "Unused ones are reclaimed automatically. Raise --max-names."),
		limit("Events", usage.events, usage.max_events, "Run rollcall drop-event, or raise --max-events."),
		{
			name: "Evictions",
			value: evictedAt ? "Keys were evicted" : "None noticed",
			note: evictedAt
				? `At or before ${fullDate(evictedAt)}, ${clockMinute(evictedAt)}, so the figures that may be too low have a warning.`
				: "",
			tone: evictedAt ? "bad" : undefined,
		},
		{ name: "Storage", value: `Format ${format}`, note: `${bytes(usage.unfolded_bytes)} to fold` },
		{ name: "Days kept", value: keep.days, note: `Hours ${keep.hours}, minutes ${keep.minutes}` },
	];
}

/**
 * @param {string} name
 * @param {number} used
 * @param {number} most
 * @param {string} cure
 * @returns {Fact}
 */
function limit(name, used, most, cure) {
	const share = used / most;
	const note = `${percent(share)} of ${whole(most)}${share > nearlyFull ? `. ${cure}` : ""}`;
	return { name, value: whole(used), note, share, tone: share >= 1 ? "bad" : share > nearlyFull ? "warn" : undefined };
}
