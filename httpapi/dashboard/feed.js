// Arrivals and departures, from the stream of changes. After any gap, the next snapshot tells what was missed.

/** @import { Change } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
import { listen } from "./api.js";
import { hurry } from "./board.js";
import { Card } from "./card.js";
import { element, find } from "./dom.js";
import { messageOf, whole } from "./format.js";
import { OnlineUsers, Tally } from "./online.js";
import { userLink } from "./people.js";
import { poll } from "./poll.js";
import { clockSecond } from "./time.js";
import { StreamBid } from "./windows.js";

const mostLines = 40;
const crowd = 1000;
const retryMs = 3000;
/** Streams that end at once are not opened more often than this. */
const leastStreamMs = 1000;
/** The lines are dimmed if a snapshot takes longer than this. */
const overdueMs = 3000;
/** After a longer gap than this, a line says that its time is not that of the change. */
const longGapMs = 5000;

const card = new Card("feed");
const lines = find("ol", HTMLElement, card.root);

let users = new OnlineUsers();
/** The duration for which the known users count as online. */
let onlineFor = "";
/** When the lines were last known to be complete. */
let currentAt = 0;

/** Drops the lines and the users that they were worked out from. */
export function forgetFeed() {
	users = new OnlineUsers();
	lines.replaceChildren();
	card.showLoading();
}

/**
 * @param {() => Scope} currentScope
 * @param {AbortSignal} signal
 */
export function followFeed(currentScope, signal) {
	if (card.followAddress()) forgetFeed();
	signal.addEventListener("abort", dim);
	const bid = new StreamBid(signal);
	const connect = async () => {
		const began = performance.now();
		try {
			await follow(currentScope, bid, signal);
			return bid.isHighest ? leastStreamMs - (performance.now() - began) : snapshotRestMs();
		} catch (error) {
			if (!signal.aborted) showCause(messageOf(error));
			return retryMs;
		}
	};
	void poll(signal, connect, bid);
}

/** A window without the stream rests between snapshots, and longer the larger they are: a minute from 600,000 users. */
const snapshotRestMs = () => 1000 * Math.min(Math.max(Math.round(users.size / 10_000), 3), 60);

const dim = () => card.root.classList.add("stale");

/**
 * Reads one stream until it ends or another window is to have it. It throws unless it got a whole snapshot.
 * @param {() => Scope} currentScope
 * @param {StreamBid} bid
 * @param {AbortSignal} signal
 */
async function follow(currentScope, bid, signal) {
	const { event, online } = currentScope();
	if (online !== onlineFor) forgetFeed();
	onlineFor = online;

	const stream = new AbortController();
	const open = AbortSignal.any([signal, stream.signal]);
	const overdue = setTimeout(() => open.aborted || dim(), overdueMs);
	let isInSnapshot = false;
	let hasCaughtUp = false;
	let isInTrouble = false;
	bid.addEventListener("outranked", () => hasCaughtUp && stream.abort(), { signal: open });
	try {
		for await (const { name, data } of listen("v1/active/changes", { event, last: online }, open)) {
			open.throwIfAborted();
			const content = JSON.parse(data);
			isInTrouble = name === "trouble";
			if (isInTrouble) {
				showCause(content.error.message);
				continue;
			}
			if (name === "change") addChange(content);
			if (name === "snapshot") {
				if (!isInSnapshot) users.beginSnapshot();
				users.addPart(content.ids);
				isInSnapshot = content.more;
				if (isInSnapshot) continue;
				addLines(users.endSnapshot(), currentScope().now, Date.now() - currentAt > longGapMs);
				hasCaughtUp = true;
			}
			clearTimeout(overdue);
			showLines();
			if (!bid.isHighest) break;
		}
		if (!hasCaughtUp) throw new Error("The stream ended before it had told who is online.");
	} catch (error) {
		// If the cause remains, the next stream is refused for it.
		if (!hasCaughtUp) throw error;
		isInTrouble ||= !open.aborted;
	} finally {
		clearTimeout(overdue);
		stream.abort();
		if (hasCaughtUp && !isInTrouble) currentAt = Date.now();
	}
	if (!signal.aborted && !bid.isHighest && !isInTrouble)
		card.showCaption(`every\u00a0${snapshotRestMs() / 1000}\u00a0s`);
}

function showLines() {
	currentAt = Date.now();
	card.root.classList.remove("stale");
	card.showCaption("");
	if (lines.children.length > 0) card.showContent();
	else card.showEmpty("Nobody has come or left while this list was live.");
}

/**
 * Hides the lines until the feed has caught up.
 * @param {string} message
 */
function showCause(message) {
	// The banner has the cause of an outage, but not that of a stream which alone is refused.
	if (find("#outage", HTMLElement).textContent === "") card.showEmpty(message);
	else card.showFailure();
}

/** @param {Change} change */
function addChange(change) {
	users.apply(change);
	addLines({ joined: new Tally(change.joined), left: new Tally(change.left) }, change.as_of, false);
}

/**
 * @param {{joined: Tally, left: Tally}} change
 * @param {string} at
 * @param {boolean} wasEarlier Whether it happened at an unknown time before that.
 */
function addLines({ joined, left }, at, wasEarlier) {
	// The other cards must not go on naming a user who has left. In a crowd, which grows each second, an arrival can wait.
	if (left.count > 0 || (joined.count > 0 && users.size <= crowd)) hurry();
	for (const [verb, { count, named }] of Object.entries({ left, joined })) {
		if (count === 0) continue;
		const remarks = [count > named.length && `and ${whole(count - named.length)} more`, wasEarlier && "meanwhile"];
		lines.prepend(
			element(
				"li",
				{},
				element("time", { dateTime: at }, clockSecond(at)),
				element("span", { className: verb }, verb),
				element("span", { className: "ids" }, ...named.map(userLink), remarks.filter(Boolean).join(" ")),
			),
		);
	}
	// A line stays while the focus is in it.
	for (const line of [...lines.children].slice(mostLines)) {
		if (!line.contains(document.activeElement)) line.remove();
	}
}
