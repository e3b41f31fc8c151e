// Asks for the bearer token and keeps it until the tab closes.

import { find } from "./dom.js";
import { storedText } from "./storage.js";

// One origin may serve several dashboards, each with a token of its own.
const token = storedText("sessionStorage", `rollcall token ${location.pathname}`);

const form = find("#token-prompt", HTMLFormElement);
const input = find("#token", HTMLInputElement);

export const storedToken = token.get;

export function forgetToken() {
	token.set("");
}

/** Shows the prompt. A token that is still stored is one that the server has refused. */
export function promptForToken() {
	find(".problem", HTMLElement, form).textContent = token.get() ? "The server did not accept that token." : "";
	forgetToken();
	form.hidden = false;
	input.focus();
}

export function hideTokenPrompt() {
	form.hidden = true;
}

/** @param {() => void} listener Called once a new token is stored. */
export function onTokenEntered(listener) {
	form.addEventListener("submit", (event) => {
		event.preventDefault();
		const entered = input.value.trim().replace(/^(Authorization:\s*)?Bearer\s+/i, "");
		// No token has other characters, and a header cannot carry them all.
		token.set(entered.replace(/[^!-~]/g, " ").trim() || "?");
		form.reset();
		listener();
	});
}
