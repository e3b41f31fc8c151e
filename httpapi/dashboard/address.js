// Every choice lives in the address's fragment, so that a link or a reload shows the same thing.

/** @typedef {Record<string, string>} Choices The empty string stands for the default. */

const current = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} name */
export function choice(name) {
	return current().get(name) ?? "";
}

/**
 * @template {string} T
 * @param {string} name
 * @param {[T, ...T[]]} allowed The first is the default.
 */
export function choiceAmong(name, allowed) {
	return allowed.find((value) => value === choice(name)) ?? allowed[0];
}

export const chosenEvent = () => choice("event") || "active";

/** @param {Choices} changes */
function addressWith(changes) {
	const choices = current();
	for (const [name, value] of Object.entries(changes)) {
		if (value) choices.set(name, value);
		else choices.delete(name);
	}
	return `#${choices}`;
}

/** @param {Choices} changes */
export function go(changes) {
	keepingScroll(() => (location.hash = addressWith(changes)));
}

/**
 * Is like go, but leaves no entry in the history to go back to.
 * @param {Choices} changes
 */
export function goInPlace(changes) {
	keepingScroll(() => location.replace(addressWith(changes)));
}

/**
 * A browser goes to the top of the page when the last choice leaves the fragment.
 * @param {() => void} navigate
 */
function keepingScroll(navigate) {
	const [left, top] = [scrollX, scrollY];
	navigate();
	scrollTo(left, top);
}

/** @param {() => void} listener Called now, and whenever the address has changed. */
export function followAddress(listener) {
	addEventListener("hashchange", listener);
	listener();
}

/**
 * Keeps a link pointing at the current address with some changes.
 * @param {HTMLAnchorElement} link
 * @param {Choices} changes
 */
export function aim(link, changes) {
	link.dataset.changes = JSON.stringify(changes);
	link.href = addressWith(changes);
	return link;
}

/** Ties each group of radio buttons to the choice of its name. A button with the empty value is the default. */
export function startAddress() {
	document.addEventListener("change", ({ target }) => {
		if (target instanceof HTMLInputElement && target.type === "radio") go({ [target.name]: target.value });
	});
	followAddress(() => {
		for (const input of document.querySelectorAll("input")) {
			if (input.type === "radio" && (input.value === "" || input.value === choice(input.name))) input.checked = true;
		}
		for (const link of document.querySelectorAll("a")) {
			if (link.dataset.changes) link.href = addressWith(JSON.parse(link.dataset.changes));
		}
	});
}
