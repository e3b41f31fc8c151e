// A card with one large number.

/** @import { Segment } from "./segment.js" */
import { aim } from "./address.js";
import { Card } from "./card.js";
import { element, find } from "./dom.js";
import { listing } from "./people.js";

export class Tile extends Card {
	#figure;

	/**
	 * @param {string} id
	 * @param {string[]} [choices]
	 */
	constructor(id, choices) {
		super(id, choices);
		const content = element("div", { className: "content" }, element("a", { className: "figure" }));
		content.append(element("p", { className: "note" }));
		find("h2", HTMLElement, this.root).after(content);
		this.#figure = find(".figure", HTMLAnchorElement, content);
	}

	/**
	 * @param {string} figure
	 * @param {string} note
	 * @param {Segment} [users]
	 */
	show(figure, note, users) {
		this.write(".figure", figure);
		this.write(".note", note);
		this.#figure.style.setProperty("--letters", String(figure.length));
		if (users) aim(this.#figure, listing(users));
		this.showContent();
	}
}
