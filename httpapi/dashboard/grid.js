// A table whose figures lead to their users. It is one stop for the Tab key, within which the arrow keys move.

/** @import { Segment } from "./segment.js" */
import { go } from "./address.js";
import { element, find } from "./dom.js";
import { listing } from "./people.js";

const stops = "button, a";

/** @type {Record<string, [rows: number, columns: number]>} */
const moves = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/**
 * @param {string} text
 * @param {() => Segment | undefined} users
 * @param {string} [label] For a screen reader, where the text alone says too little.
 */
export function figureButton(text, users, label) {
	const onclick = () => listUsers(users());
	return element(
		"button",
		{ type: "button", className: "plain", tabIndex: -1, ariaLabel: label ?? null, onclick },
		text,
	);
}

/** @param {Segment | undefined} segment */
export function listUsers(segment) {
	if (segment) go(listing(segment));
}

export class Grid {
	#table;
	#at = { row: 0, column: 0 };

	/** @param {HTMLTableElement} table */
	constructor(table) {
		this.#table = table;
		table.addEventListener("focusin", ({ target }) => {
			const cell = target instanceof HTMLElement && target.closest("td, th");
			if (!(cell instanceof HTMLTableCellElement)) return;
			this.#at = { row: cell.closest("tr")?.rowIndex ?? 0, column: cell.cellIndex };
			this.#offer(find(stops, HTMLElement, cell));
		});
		table.addEventListener("keydown", (press) => {
			const [rows, columns] = moves[press.key] ?? [0, 0];
			if (rows === 0 && columns === 0) return;
			press.preventDefault();
			// It passes over the cells that have no users.
			for (let steps = 1; steps < table.rows.length + (table.rows[0]?.cells.length ?? 0); steps++) {
				const next = this.#stopAt(this.#at.row + steps * rows, this.#at.column + steps * columns);
				if (next instanceof HTMLElement) return next.focus();
			}
		});
	}

	/**
	 * Keeps the focus in its cell.
	 * @param {...HTMLTableSectionElement} sections
	 */
	fill(...sections) {
		const hadFocus = this.#table.contains(document.activeElement);
		this.#table.replaceChildren(...sections);
		const stop = this.#stopAt(this.#at.row, this.#at.column) ?? this.#table.querySelector(stops);
		if (!(stop instanceof HTMLElement)) return;
		this.#offer(stop);
		if (hadFocus) stop.focus({ preventScroll: true });
	}

	/** @param {HTMLElement} stop */
	#offer(stop) {
		this.#table.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
		stop.tabIndex = 0;
	}

	/**
	 * @param {number} row
	 * @param {number} column
	 */
	#stopAt(row, column) {
		return this.#table.rows[row]?.cells[column]?.querySelector(stops);
	}
}
