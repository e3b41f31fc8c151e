// Light or dark: the system's choice, until the button overrides it.

import { element, find } from "./dom.js";
import { storedText } from "./storage.js";

const override = storedText("localStorage", "rollcall theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const button = find("#theme", HTMLButtonElement);
const changes = new EventTarget();
const swatch = document.body.appendChild(element("span", { hidden: true }));

const isDark = () => (override.get() ? override.get() === "dark" : systemIsDark.matches);

function apply() {
	document.documentElement.style.colorScheme = override.get();
	button.ariaPressed = String(isDark());
	changes.dispatchEvent(new Event("change"));
}

export function startTheme() {
	button.addEventListener("click", () => {
		const wantsDark = !isDark();
		// Choosing the system's own theme goes back to following it.
		if (wantsDark === systemIsDark.matches) override.set("");
		else override.set(wantsDark ? "dark" : "light");
		apply();
	});
	systemIsDark.addEventListener("change", apply);
	apply();
}

/** @param {() => void} listener */
export function onThemeChange(listener) {
	changes.addEventListener("change", listener);
}

/**
 * Resolves one of the style sheet's colours for a canvas, which knows no variables.
 * @param {"accent" | "accent-wash" | "card" | "line" | "muted"} name
 */
export function colorOf(name) {
	swatch.style.color = `var(--${name})`;
	return getComputedStyle(swatch).color;
}
