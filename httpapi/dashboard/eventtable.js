// A table of thousands of events. It shows a page of them at a time, and finds them by name.

/** @import { Segment } from "./segment.js" */
import { element, find, setText } from "./dom.js";
import { eventLink } from "./events.js";
import { plural, whole } from "./format.js";
import { figureButton, Grid } from "./grid.js";

const eventsPerPage = 10;

/**
 * @typedef {object} Content
 * @property {string} question With another one, the table starts anew.
 * @property {string[]} headings One for each figure.
 * @property {string[]} events
 * @property {Map<string, string>} colors Of the events that have a line.
 * @property {(event: string) => {count: number, when: string, users: Segment | undefined}[]} figuresOf
 */

export class EventTable {
	/** @type {Content | undefined} */
	#content;
	#page = 0;
	#lastPage = 0;
	#drawn = "";
	#grid;
	#search;
	#place;
	#previous;
	#next;

	/** @param {HTMLElement} within */
	constructor(within) {
		this.#grid = new Grid(find(".ranking", HTMLTableElement, within));
		this.#search = find("[type=search]", HTMLInputElement, within);
		this.#place = find(".place", HTMLElement, within);
		this.#previous = find(".previous", HTMLButtonElement, within);
		this.#next = find(".next", HTMLButtonElement, within);
		this.#search.addEventListener("input", () => this.#turnTo(0));
		this.#previous.addEventListener("click", () => this.#turnTo(this.#page - 1));
		this.#next.addEventListener("click", () => this.#turnTo(this.#page + 1));
		find(".ranking", HTMLElement, within).addEventListener("keydown", (press) => {
			const page = { PageUp: this.#page - 1, PageDown: this.#page + 1, Home: 0, End: this.#lastPage }[press.key];
			if (page === undefined) return;
			press.preventDefault();
			this.#turnTo(page);
		});
	}

	/** @param {Content} content */
	show(content) {
		const isSameQuestion = content.question === this.#content?.question;
		this.#content = content;
		this.#turnTo(isSameQuestion ? this.#page : 0);
	}

	/** @param {number} page */
	#turnTo(page) {
		if (!this.#content) return;
		const { headings, events, colors, figuresOf } = this.#content;
		const sought = this.#search.value.trim().toLowerCase();
		const found = events.filter((event) => event.toLowerCase().includes(sought));
		this.#lastPage = Math.max(0, Math.ceil(found.length / eventsPerPage) - 1);
		this.#page = Math.max(0, Math.min(page, this.#lastPage));
		const skipped = this.#page * eventsPerPage;
		const rows = found
			.slice(skipped, skipped + eventsPerPage)
			.map((event) => ({ event, color: colors.get(event), figures: figuresOf(event) }));

		const place = `${whole(skipped + 1)}–${whole(skipped + rows.length)} of ${whole(found.length)}`;
		setText(this.#place, rows.length > 0 ? place : "No event matches.");
		// A disabled button would lose the focus.
		this.#previous.ariaDisabled = String(this.#page === 0);
		this.#next.ariaDisabled = String(this.#page === this.#lastPage);
		this.#previous.hidden = this.#next.hidden = this.#lastPage === 0;

		const picture = JSON.stringify([headings, rows]);
		if (picture === this.#drawn) return;
		this.#drawn = picture;
		const head = ["Event", ...headings].map((heading) => element("th", { scope: "col" }, heading));
		this.#grid.fill(element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...rows.map(rowOf)));
	}
}

/** @param {{event: string, color: string | undefined, figures: ReturnType<Content["figuresOf"]>}} row */
function rowOf({ event, color, figures }) {
	const link = eventLink(event);
	link.tabIndex = -1;
	const cells = figures.map(({ count, when, users }) => {
		if (count === 0) return element("td", {}, "0");
		const label = `${plural(count, "user")}, ${when}`;
		return element(
			"td",
			{ title: when },
			figureButton(whole(count), () => users, label),
		);
	});
	return element("tr", {}, element("th", { scope: "row", className: color ? `key-${color}` : "" }, link), ...cells);
}
