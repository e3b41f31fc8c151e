// An event picker: a combo box that filters thousands of names, lists the first few, and takes patterns.

import { choice, followAddress, go } from "./address.js";
import { ask } from "./api.js";
import { element, find, setText } from "./dom.js";
import { messageOf, plural, whole } from "./format.js";
import { selects } from "./scope.js";

const maxOptions = 50;

/**
 * Starts a picker that shows and sets one choice of the address.
 * @param {HTMLElement} root
 * @param {string} name Of the choice.
 * @param {() => string} usual Returns what no choice stands for.
 */
export function startChoicePicker(root, name, usual) {
	const set = (/** @type {string} */ event) => go({ [name]: event === usual() ? "" : event });
	startPicker(root, () => choice(name) || usual(), set);
}

/**
 * @param {HTMLElement} root Holds a labelled input.
 * @param {() => string} restingText Returns what the input shows while its list is closed.
 * @param {(event: string) => void} onChosen Is given the empty string if the input was emptied.
 */
export function startPicker(root, restingText, onChosen) {
	const input = find("input", HTMLInputElement, root);
	const list = element("ul", { id: `${input.id}-options`, role: "listbox", ariaLabel: "Events", tabIndex: -1 });
	const hint = element("p", { role: "status" });
	const popup = root.appendChild(element("div", { className: "popup", hidden: true }, list, hint));
	Object.assign(input, {
		role: "combobox",
		ariaAutoComplete: "list",
		autocomplete: "off",
		autocapitalize: "none",
		spellcheck: false,
	});
	input.setAttribute("aria-controls", list.id);

	/** @type {string[] | Error | undefined} */
	let events;
	let loading = new AbortController();
	/** Keys that need the names wait here, in their order. */
	let loaded = Promise.resolve();
	let isChoosing = false;
	let filter = "";
	let highlighted = -1;

	/** Reads the names anew each time, so that they need no polling. */
	function open() {
		if (!popup.hidden) return;
		popup.hidden = false;
		input.ariaExpanded = "true";
		events = undefined;
		render();
		loading = new AbortController();
		const { signal } = loading;
		loaded = ask("v1/events", {}, signal)
			.then(
				(reply) => reply.events,
				(error) => new Error(messageOf(error)),
			)
			.then((names) => {
				if (signal.aborted) return;
				events = names;
				render();
			});
	}

	function close() {
		loading.abort();
		isChoosing = false;
		popup.hidden = true;
		input.ariaExpanded = "false";
		input.value = restingText();
		filter = "";
		list.replaceChildren();
		highlight(-1);
		// So that the next search replaces the text.
		if (document.activeElement === input) input.select();
	}

	/** @param {string} event */
	function choose(event) {
		onChosen(event);
		close();
	}

	/** Where the text matches no event, the list stays open, and its hint says so. */
	function chooseHighlighted() {
		isChoosing = false;
		const event = list.children[highlighted]?.textContent;
		if (event) choose(event);
		else if (input.value.trim() === "") choose("");
		else if (!filter || document.activeElement !== input) close();
	}

	function render() {
		const names = Array.isArray(events) ? events : [];
		const options = optionsFor(filter, names);
		list.replaceChildren(
			...options
				.slice(0, maxOptions)
				.map((option, i) =>
					element(
						"li",
						{ id: `${list.id}-${i}`, role: "option", onclick: () => choose(option) },
						element("bdi", {}, option),
					),
				),
		);
		highlight(filter ? 0 : -1);
		if (events === undefined) setText(hint, "Loading…");
		else setText(hint, events instanceof Error ? events.message : hintFor(filter, options, names));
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

	/** @type {Record<string, () => void>} */
	const keys = {
		ArrowDown: () => highlight(Math.min(highlighted + 1, list.children.length - 1)),
		ArrowUp: () => highlight(Math.max(highlighted - 1, 0)),
		Enter: chooseHighlighted,
	};
	input.addEventListener("keydown", (press) => {
		if (press.key === "Escape") return close();
		const act = keys[press.key];
		if (!act || press.isComposing) return;
		press.preventDefault();
		open();
		const { signal } = loading;
		const search = filter;
		isChoosing ||= press.key === "Enter";
		// What is typed after Enter is a new search, also while the names are on their way.
		if (isChoosing && events === undefined) input.select();
		loaded = loaded.then(() => (signal.aborted || search !== filter ? undefined : act()));
	});
	input.addEventListener("focus", () => input.select());
	input.addEventListener("mousedown", (press) => {
		if (!popup.hidden) return;
		press.preventDefault(); // which would place the caret
		input.focus();
		input.select();
		open();
	});
	input.addEventListener("blur", () => isChoosing || close());
	input.addEventListener("input", () => {
		isChoosing = false;
		filter = input.value.trim();
		open();
		render();
	});
	// Keeps the focus in the input, whose blur would close the list before a click lands.
	popup.addEventListener("mousedown", (press) => press.preventDefault());
	followAddress(() => popup.hidden && close());
}

/**
 * Puts a pattern or an exact match first, then the names that start with the text, then those that hold it.
 * @param {string} text
 * @param {string[]} names
 */
function optionsFor(text, names) {
	if (text.endsWith("*")) {
		const selected = names.filter((name) => selects(text, name));
		return selected.length > 0 ? [text, ...selected] : [];
	}
	const wanted = text.toLowerCase();
	const tests = [
		(/** @type {string} */ name) => name === text,
		(/** @type {string} */ name) => name.toLowerCase().startsWith(wanted),
		(/** @type {string} */ name) => name.toLowerCase().includes(wanted),
	];
	return [...new Set(tests.flatMap((test) => names.filter(test)))];
}

/**
 * @param {string} text
 * @param {string[]} options
 * @param {string[]} names
 */
function hintFor(text, options, names) {
	if (options.length === 0) return "No event matches.";
	if (text.endsWith("*")) return `This pattern stands for ${plural(options.length - 1, "event")}.`;
	const alike = names.filter((name) => name.startsWith(text)).length;
	return [
		options.length > maxOptions && `${maxOptions} of ${whole(options.length)} events.`,
		alike > 1 && `Type ${text}* for ${whole(alike)} events together.`,
	]
		.filter(Boolean)
		.join(" ");
}
