// A card shows either a current answer or the reason why it has none.

import { choice, chosenEvent } from "./address.js";
import { element, find, setText } from "./dom.js";
import { filterKinds } from "./filters.js";

export class Card {
	#message = element("p", { className: "message" });
	#caption = element("small", {});
	#choices;
	#question = "";

	/**
	 * @param {string} id
	 * @param {string[]} [choices] Those of the address that its answer depends on, besides the event and the filters.
	 */
	constructor(id, choices = []) {
		this.root = find(`#${id}`, HTMLElement);
		this.#choices = choices;
		this.root.append(this.#message);
		find("h2", HTMLElement, this.root).append(" ", this.#caption);
		this.showLoading();
	}

	get hasAnswer() {
		return this.root.dataset.state === "ready" || this.root.dataset.state === "empty";
	}

	/** Drops an answer to another question than the address now asks, and reports whether the question has changed. */
	followAddress() {
		const question = JSON.stringify([chosenEvent(), ...[...filterKinds, ...this.#choices].map(choice)]);
		if (question === this.#question) return false;
		this.#question = question;
		this.showLoading();
		return true;
	}

	showLoading() {
		this.#show("loading", "Loading…");
	}

	showContent() {
		this.#show("ready", "");
	}

	/**
	 * Adds to the heading. It is part of the answer, and so goes with the content.
	 * @param {string} text
	 */
	showCaption(text) {
		setText(this.#caption, text);
	}

	/** @param {string} reason */
	showEmpty(reason) {
		this.#show("empty", reason);
	}

	/** The banner gives the cause, once for all cards. */
	showFailure() {
		this.#show("error", "No answer");
	}

	/**
	 * @param {string} selector
	 * @param {string} text
	 */
	write(selector, text) {
		setText(find(selector, HTMLElement, this.root), text);
	}

	/**
	 * @param {"loading" | "ready" | "empty" | "error"} state The style sheet hides the content unless it is ready.
	 * @param {string} message
	 */
	#show(state, message) {
		this.root.dataset.state = state;
		this.root.ariaBusy = String(state === "loading");
		setText(this.#message, message);
		if (state !== "ready") this.showCaption("");
	}
}
