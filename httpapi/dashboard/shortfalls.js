// The Health view's first card: all that may be making figures low.

/** @import { Tone } from "./facts.js" */
/** @import { Shortfall, Status } from "./replies.js" */
import { Card } from "./card.js";
import { element, find } from "./dom.js";
import { drawRows } from "./facts.js";
import { plural } from "./format.js";
import { clockMinute, dateOf, dayMs, fullDate } from "./time.js";

export const shortfallsCard = new Card("shortfalls");

/** @type {Record<string, {title: (count: number) => string, tone?: Tone} | undefined>} Removals are meant, so they have no tone. */
const kinds = {
	data_lost: { title: () => "Redis lost data", tone: "bad" },
	evicted: { title: () => "Redis evicted keys", tone: "bad" },
	writes_refused: { title: () => "Redis takes no marks", tone: "bad" },
	replica: { title: () => "Redis is a writable replica", tone: "warn" },
	refused: { title: () => "Marks were refused at a limit", tone: "warn" },
	erased: { title: (count) => `${plural(count, "user")} erased` },
	dropped: { title: (count) => `${plural(count, "event")} dropped` },
	removed: { title: () => "More erases or drops" },
	dropping: { title: () => "An event is being dropped" },
	not_taken: { title: (count) => `This process refused ${plural(count, "mark")}`, tone: "warn" },
	pending: { title: (count) => `${plural(count, "mark")} overdue`, tone: "warn" },
	spooled: { title: () => "Marks wait in the spool", tone: "warn" },
	spool_damaged: { title: (count) => plural(count, "damaged spool file"), tone: "bad" },
	connections: { title: () => "Connections do not reach Redis", tone: "bad" },
	bridge_unmatched: { title: () => "The bridge finds no keys", tone: "warn" },
	statsd_dropped: { title: (count) => `${plural(count, "StatsD datagram")} dropped`, tone: "bad" },
	statsd_refused: { title: (count) => `${plural(count, "StatsD line")} refused`, tone: "warn" },
};

/** @param {Shortfall} shortfall */
const kindOf = ({ code }) => kinds[code] ?? { title: () => code, tone: "warn" };

/** @param {Status} status */
export function showShortfalls(status) {
	const rows = (status.shortfalls ?? []).map((shortfall) => {
		const { title, tone = "" } = kindOf(shortfall);
		return row(title(shortfall.count ?? 0), tone, timeOf(shortfall, status.now), sentence(shortfall.message));
	});
	if (!status.usage) {
		const cause = status.redis_trouble ? ` ${sentence(status.redis_trouble)}` : "";
		const note = `Losses, evictions and removals may be missing from this list.${cause}`;
		rows.unshift(row("Redis cannot be read", "bad", "Now", note));
	} else if (rows.length === 0) {
		const note =
			"No data has been lost or evicted, no marks are refused or overdue, and nothing was removed in 7 days.";
		rows.push(row("No known reason", "good", "", note));
	}
	drawRows(find("ul", HTMLElement, shortfallsCard.root), rows);
	shortfallsCard.showContent();
}

/**
 * Reports whether something that nobody meant is going on, or has happened within a day.
 * @param {Status} status
 */
export function hasRecentShortfall({ shortfalls = [], now }) {
	const isRecent = (/** @type {Shortfall} */ { at }) => !at || Date.parse(now) - Date.parse(at) < dayMs;
	return shortfalls.some((shortfall) => kindOf(shortfall).tone && isRecent(shortfall));
}

/**
 * @param {string} title
 * @param {string} tone
 * @param {string} time
 * @param {string} note
 */
function row(title, tone, time, note) {
	return element(
		"li",
		{},
		element("strong", { className: tone }, title),
		element("span", {}, time),
		element("p", { className: "note" }, note),
	);
}

/**
 * @param {Shortfall} shortfall
 * @param {string} now
 */
function timeOf({ code, from, at }, now) {
	const spell = (/** @type {string} */ time) =>
		`${dateOf(time) === dateOf(now) ? "today" : fullDate(time)}, ${clockMinute(time)}`;
	if (!at) {
		if (from) return `Since ${spell(from)}`;
		return code.startsWith("statsd_") || code === "spool_damaged" ? "Since the process started" : "Now";
	}
	if (from && spell(from) !== spell(at)) {
		return capitalized(`${spell(from)} – ${dateOf(from) === dateOf(at) ? clockMinute(at) : spell(at)}`);
	}
	if (code === "data_lost" || code === "evicted") return `At or before ${spell(at)}`;
	return code === "not_taken" ? `Latest ${spell(at)}` : capitalized(spell(at));
}

/** @param {string} text */
const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} message */
const sentence = (message) => `${capitalized(message)}.`;
