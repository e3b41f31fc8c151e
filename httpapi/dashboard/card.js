// A card shows either a current answer or the reason why it has none.

import { element, find, setText } from "./dom.js";
import { messageOf } from "./format.js";

export class Card {
	#message = element("p", { className: "message" });

	/** @param {string} id */
	constructor(id) {
		this.root = find(`#${id}`, HTMLElement);
		this.root.append(this.#message);
		this.showLoading();
	}

	get isEmpty() {
		return this.root.dataset.state === "empty";
	}

	showLoading() {
		this.#show("loading", "Loading…");
	}

	showContent() {
		this.#show("ready", "");
	}

	/** @param {string} reason */
	showEmpty(reason) {
		this.#show("empty", reason);
	}

	/** @param {unknown} error */
	showError(error) {
		this.#show("error", messageOf(error));
	}

	/**
	 * @param {"loading" | "ready" | "empty" | "error"} state The style sheet hides the content unless it is ready.
	 * @param {string} message
	 */
	#show(state, message) {
		this.root.dataset.state = state;
		this.root.ariaBusy = String(state === "loading");
		this.#message.title = message;
		setText(this.#message, message);
	}
}
