// Says when one user was last active.

/** @import { Sighting } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
import { ask } from "./api.js";
import { element, find } from "./dom.js";
import { messageOf } from "./format.js";
import { clockMinute, fullDate } from "./time.js";

const form = find("#lookup form", HTMLFormElement);
const input = find("#user", HTMLInputElement);
const output = find("#lookup output", HTMLOutputElement);

let asking = new AbortController();

/** @param {() => Scope} currentScope */
export function startLookup(currentScope) {
	form.addEventListener("submit", async (submission) => {
		submission.preventDefault();
		clearLookup();
		const { signal } = asking;
		output.replaceChildren(line("note", "Looking…"));
		// IDs are compared exactly, so the text is not trimmed.
		const lines = await lookUp(input.value, currentScope, signal).catch((error) => [line("problem", messageOf(error))]);
		if (!signal.aborted) output.replaceChildren(...lines);
	});
}

export function clearLookup() {
	asking.abort();
	asking = new AbortController();
	output.replaceChildren(line("note", "Shows when a user was last active in this event."));
}

/**
 * @param {string} id
 * @param {() => Scope} currentScope
 * @param {AbortSignal} signal
 */
async function lookUp(id, currentScope, signal) {
	const { event, now } = currentScope();
	const reply = await ask("v1/last-seen", { event }, signal, { ids: [id] });
	const sighting = reply.last_seen[id];
	const verdict = sighting ? `was last seen ${spell(sighting)}.` : `has not been seen since ${fullDate(reply.from)}.`;
	return [
		line("verdict", element("code", {}, element("bdi", {}, id)), ` ${verdict}`),
		line("note", `Event ${event}, as of ${clockMinute(now)}.${sighting ? "" : " Nothing older is kept."}`),
		...(reply.warnings ?? []).map(({ message }) => line("notice", message)),
	];
}

/**
 * Claims no more precision than is kept.
 * @param {Sighting} sighting
 */
function spell({ at, precision }) {
	const day = `on ${fullDate(at)}`;
	if (precision === "day") return day;
	return `${day} ${precision === "hour" ? "in the hour from" : "at"} ${clockMinute(at)}`;
}

/**
 * @param {string} className
 * @param {...(Node | string)} children
 */
function line(className, ...children) {
	return element("span", { className }, ...children);
}
