// Light or dark: the address's choice, else the one last made in this browser, else the system's.

import { choiceAmong, followAddress, go } from "./address.js";
import { element, find } from "./dom.js";
import { storedText } from "./storage.js";

const remembered = storedText("localStorage", "rollcall theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const button = find("#theme", HTMLButtonElement);
const changes = new EventTarget();
const swatch = document.body.appendChild(element("span", { hidden: true }));

const override = () => choiceAmong("theme", [remembered.get(), "light", "dark"]);
const isDark = () => (override() ? override() === "dark" : systemIsDark.matches);

function apply() {
	document.documentElement.style.colorScheme = override();
	if (button.ariaPressed === String(isDark())) return;
	button.ariaPressed = String(isDark());
	changes.dispatchEvent(new Event("change"));
}

export function startTheme() {
	button.addEventListener("click", () => {
		const wantsDark = !isDark();
		// Choosing the system's own theme goes back to following it.
		const theme = wantsDark === systemIsDark.matches ? "" : wantsDark ? "dark" : "light";
		remembered.set(theme);
		go({ theme });
		apply();
	});
	systemIsDark.addEventListener("change", apply);
	followAddress(apply);
}

/** @param {() => void} listener */
export function onThemeChange(listener) {
	changes.addEventListener("change", listener);
}

/**
 * Resolves one of the style sheet's colours for a canvas, which knows no variables.
 * @param {string} name
 * @param {number} [strength] In percent.
 * @param {string} [ground] What makes up the rest.
 */
export function colorOf(name, strength = 100, ground = "transparent") {
	swatch.style.color = `color-mix(in srgb, var(--${name}) ${strength}%, ${ground})`;
	return getComputedStyle(swatch).color;
}
