// Arrivals and departures, from the stream of changes. It keeps a few lines, however many users there are.

/** @import { Change } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
import { listen } from "./api.js";
import { hurry } from "./board.js";
import { Card } from "./card.js";
import { element, find } from "./dom.js";
import { messageOf, whole } from "./format.js";
import { userLink } from "./people.js";
import { poll } from "./poll.js";
import { clockSecond } from "./time.js";

const mostLines = 40;
const namedPerLine = 4;
const crowd = 1000;
const reconnectMs = 3000;

const card = new Card("feed");
const lines = find("ol", HTMLElement, card.root);

/**
 * @param {() => Scope} currentScope
 * @param {AbortSignal} signal
 */
export function followFeed(currentScope, signal) {
	card.showLoading();
	signal.addEventListener("abort", () => card.showLoading());
	void poll(signal, async () => {
		try {
			await follow(currentScope(), signal);
			card.showLoading();
		} catch (error) {
			if (signal.aborted) return 0;
			card.showFailure();
			// The banner has the cause of an outage, but not that of a stream which alone is refused.
			if (find("#outage", HTMLElement).textContent === "") card.showEmpty(messageOf(error));
		}
		return reconnectMs;
	});
}

/**
 * @param {Scope} scope
 * @param {AbortSignal} signal
 */
async function follow({ event, online }, signal) {
	lines.replaceChildren();
	// The snapshot is left unread: the list beside this one has who is online.
	for await (const { name, data } of listen("v1/active/changes", { event, last: online }, signal)) {
		signal.throwIfAborted();
		if (name === "change") add(JSON.parse(data));
		if (name === "trouble") card.showFailure();
		else if (lines.children.length > 0) card.showContent();
		else card.showEmpty("Nobody has come or left since this list began.");
	}
}

/** @param {Change} change */
function add({ joined, left, count, as_of: at }) {
	// The other cards must not go on naming a user who has left. In a crowd, which grows each second, an arrival can wait.
	if (left.length > 0 || (joined.length > 0 && count <= crowd)) hurry();
	for (const [verb, ids] of Object.entries({ left, joined })) {
		if (ids.length === 0) continue;
		const named = ids.slice(0, namedPerLine).map(userLink);
		const others = ids.length > named.length ? [`and ${whole(ids.length - named.length)} more`] : [];
		lines.prepend(
			element(
				"li",
				{},
				element("time", { dateTime: at }, clockSecond(at)),
				element("span", { className: verb }, verb),
				element("span", { className: "ids" }, ...named, ...others),
			),
		);
	}
	// A line stays while the focus is in it.
	for (const line of [...lines.children].slice(mostLines)) {
		if (!line.contains(document.activeElement)) line.remove();
	}
}
