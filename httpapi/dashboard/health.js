// Shows the server's status: the Health view, the banner and the masthead's labels.

/** @import { Fact } from "./facts.js" */
/** @import { Notice, StatsD, Status } from "./replies.js" */
import { AccessError } from "./api.js";
import { backlogCard, hasGroupFarBehind, showBacklog } from "./backlog.js";
import { showTrouble } from "./banner.js";
import { Card } from "./card.js";
import { find, setText } from "./dom.js";
import { drawFacts, nearlyFull } from "./facts.js";
import { ago, bytes, percent, plural, whole } from "./format.js";
import { hasRecentShortfall, shortfallsCard, showShortfalls } from "./shortfalls.js";
import { clockMinute, clockSecond, weekdayDate } from "./time.js";

/** @type {Record<Status["store"], Omit<Fact, "name">>} */
const stores = {
	redis: { value: "Redis", note: "" },
	folder: { value: "Data folder", note: "" },
	ephemeral: { value: "Ephemeral", note: "Nothing is left after exit" },
};

const processCard = new Card("process");
const namespaceCard = new Card("namespace");
const cards = [shortfallsCard, processCard, namespaceCard, backlogCard];
const clock = find("#clock", HTMLElement);
const flag = find("#to-health .flag", HTMLElement);

/** How many statuses in a row have had no answer from Redis. */
let unanswered = 0;

/** Says that the status is overdue, and so are the figures, until showHealth is called again. */
export function showLateness() {
	document.body.classList.add("late");
	showTrouble("server", "The server is not answering, so these figures may be out of date.");
	for (const card of cards) card.showFailure();
}

/** @param {Status | Error | undefined} status Undefined while it is not known. */
export function showHealth(status) {
	document.body.classList.remove("late");
	if (status === undefined || status instanceof Error) {
		setText(clock, "");
		showTrouble("server", status ? status.message + (status instanceof AccessError ? "" : " Trying again.") : "");
		for (const card of cards) status ? card.showFailure() : card.showLoading();
		return;
	}
	find("#simulated", HTMLElement).hidden = !status.simulated;
	// The sign in a name such as Etc/GMT+8 is the reverse of its offset.
	const zone = status.zone?.startsWith("Etc/GMT") ? `${status.zone} (${status.utc_offset})` : status.zone;
	setText(clock, zone ? `${weekdayDate(status.now)} · ${clockMinute(status.now)} ${zone}` : "");
	// A Redis that hangs counts as reachable until a call to it has timed out.
	unanswered = status.redis_reachable && !status.redis_trouble && !status.usage ? unanswered + 1 : 0;
	const isSlow = unanswered > 1;
	document.body.classList.toggle("late", isSlow);
	showTrouble(
		"server",
		troubleOf(status) || (isSlow ? "Redis is slow to answer, so these figures may be out of date." : ""),
	);
	showShortfalls(status);
	drawFacts(processCard, factsOfProcess(status, isSlow));
	const facts = factsOfNamespace(status);
	if (facts.length > 0) drawFacts(namespaceCard, facts);
	else namespaceCard.showFailure();
	showBacklog(status);

	const isWrong = !status.usage || Boolean(status.trouble) || facts.some(({ tone }) => tone);
	// One late answer from Redis leaves the dot as it is.
	if (unanswered !== 1) flag.hidden = !(isWrong || hasRecentShortfall(status) || hasGroupFarBehind(status));
}

/** @param {Status} status */
function troubleOf({ redis_reachable, refusing, trouble, redis_trouble }) {
	const sentences = [
		!redis_reachable && "Nothing can be counted, and marks wait, until Redis answers.",
		refusing && "New marks are being refused.",
		trouble ?? redis_trouble,
	];
	return sentences.filter(Boolean).join(" ");
}

/**
 * @param {Status} status
 * @param {boolean} isSlow
 * @returns {Fact[]}
 */
function factsOfProcess(status, isSlow) {
	const { pending_marks: pending, last_flush: lastFlush } = status;
	return [
		factOfRedis(status, isSlow),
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
		...factsOfConnections(status),
		...(status.statsd ? factsOfStatsD(status.statsd) : []),
		{ name: "Version", value: status.version, note: "" },
		...(status.warnings ?? []).map(warning),
	];
}

/**
 * @param {Status} status
 * @param {boolean} isSlow
 * @returns {Fact}
 */
function factOfRedis({ redis_reachable: isReachable, redis_trouble: cause = "", usage, repairs }, isSlow) {
	const name = "Redis";
	if (!isReachable) return { name, value: "Unreachable", note: cause, tone: "bad" };
	if (cause) return { name, value: usage ? "In trouble" : "Unusable", note: cause, tone: "bad" };
	return {
		name,
		value: isSlow ? "Slow" : "Reachable",
		note: plural(repairs, "repair"),
		tone: isSlow ? "warn" : "good",
	};
}

/**
 * @param {Status} status
 * @returns {Fact[]}
 */
function factsOfConnections({ connections = 0, connection_trouble: trouble }) {
	if (connections === 0 && !trouble) return [];
	return [
		{ name: "Connections", value: whole(connections), note: trouble ?? "Open now", tone: trouble ? "bad" : undefined },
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
function factsOfNamespace({ usage, keep, format, store }) {
	if (!usage || !keep) return [];
	return [
		limit("Names", usage.names, usage.max_names, "Unused ones are reclaimed automatically. Raise --max-names."),
		limit("Events", usage.events, usage.max_events, "Run rollcall drop-event, or raise --max-events."),
		{ name: "Store", ...stores[store] },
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
	// The limit of names follows Redis's memory limit, which may leave room for none.
	const share = most > 0 ? used / most : 1;
	const note = `${percent(share)} of ${whole(most)}${share > nearlyFull ? `. ${cure}` : ""}`;
	return { name, value: whole(used), note, share, tone: share >= 1 ? "bad" : share > nearlyFull ? "warn" : undefined };
}
