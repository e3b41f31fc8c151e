// The event picker: a combo box that filters thousands of names and lists the first few.
// The choice lives in the URL's fragment, so that it can be bookmarked.

import { ask } from "./api.js";
import { element, find, setText } from "./dom.js";
import { messageOf, whole } from "./format.js";

const defaultEvent = "active";
const maxOptions = 50;

const input = find("#event", HTMLInputElement);
const popup = find("#picker .popup", HTMLElement);
const list = find("#event-options", HTMLElement);
const hint = find("p", HTMLElement, popup);

/** @type {string[] | Error | undefined} */
let events;
let loading = new AbortController();
let filter = "";
let highlighted = -1;

export function chosenEvent() {
	return new URLSearchParams(location.hash.slice(1)).get("event") || defaultEvent;
}

/** @param {() => void} onChange */
export function startPicker(onChange) {
	input.value = chosenEvent();
	addEventListener("hashchange", () => {
		close();
		onChange();
	});
	input.addEventListener("focus", () => input.select());
	input.addEventListener("click", open);
	input.addEventListener("blur", close);
	input.addEventListener("keydown", onKey);
	input.addEventListener("input", () => {
		filter = input.value.trim();
		void open();
		render();
	});
	// Keeps the focus in the input, whose blur would close the list before a click lands.
	popup.addEventListener("mousedown", (press) => press.preventDefault());
}

/** @param {KeyboardEvent} press */
function onKey(press) {
	switch (press.key) {
		case "ArrowDown":
			void open();
			highlight(Math.min(highlighted + 1, list.children.length - 1));
			break;
		case "ArrowUp":
			highlight(Math.max(highlighted - 1, 0));
			break;
		case "Enter":
			choose(list.children[highlighted]?.textContent ?? (input.value.trim() || defaultEvent));
			break;
		case "Escape":
			close();
			break;
		default:
			return;
	}
	press.preventDefault();
}

/** Reads the names anew each time, so that they need no polling. */
async function open() {
	if (!popup.hidden) return;
	popup.hidden = false;
	input.ariaExpanded = "true";
	events = undefined;
	render();
	loading = new AbortController();
	const { signal } = loading;
	const names = await ask("v1/events", {}, signal).then(
		(reply) => reply.events,
		(error) => new Error(messageOf(error)),
	);
	if (signal.aborted) return;
	events = names;
	render();
}

function close() {
	loading.abort();
	popup.hidden = true;
	input.ariaExpanded = "false";
	input.value = chosenEvent();
	filter = "";
	list.replaceChildren();
	highlight(-1);
}

/** @param {string} event */
function choose(event) {
	location.hash = new URLSearchParams({ event }).toString();
	close();
	input.select();
}

function render() {
	const wanted = filter.toLowerCase();
	const matches = Array.isArray(events) ? events.filter((name) => name.toLowerCase().includes(wanted)) : [];
	list.replaceChildren(
		...matches
			.slice(0, maxOptions)
			.map((name, i) => element("li", { id: `event-option-${i}`, role: "option", onclick: () => choose(name) }, name)),
	);
	highlight(-1);
	setText(hint, hintFor(matches.length));
}

/** @param {number} matches */
function hintFor(matches) {
	if (events === undefined) return "Loading…";
	if (events instanceof Error) return events.message;
	if (matches === 0) return "No event matches.";
	return matches > maxOptions ? `${maxOptions} of ${whole(matches)} events. Type to narrow.` : "";
}

/** @param {number} index -1 for none. */
function highlight(index) {
	list.children[highlighted]?.removeAttribute("aria-selected");
	const option = list.children[index];
	highlighted = option ? index : -1;
	if (!option) return input.removeAttribute("aria-activedescendant");
	option.ariaSelected = "true";
	option.scrollIntoView({ block: "nearest" });
	input.setAttribute("aria-activedescendant", option.id);
}
