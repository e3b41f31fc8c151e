// A figure: a plot, a caption that reads out the point under the pointer, and the same data as a table.

/** @import { Look, Sample } from "./plot.js" */
import { element, find, setText } from "./dom.js";
import { compact, whole } from "./format.js";
import { figureButton, Grid, listUsers } from "./grid.js";
import { createPlot } from "./plot.js";

/**
 * @typedef {object} Wording
 * @property {string} title
 * @property {string} labelName
 * @property {(value: number) => string} spell
 */

export const ofUsers = {
	layers: [{ name: "Users", color: "accent" }],
	spell: whole,
	spellTick: compact,
};

export class Chart {
	/** @type {Sample[]} */
	#samples = [];
	#options;
	#draw;
	#shown = "";
	#legend = element("ul", { className: "legend" });
	#canvas = element("div", { className: "plot", role: "img" });
	#readout = element("span", { className: "readout" });
	#details = element("details", { ontoggle: () => this.#tabulate() });
	#grid;

	/**
	 * @param {HTMLElement} within Holds the figure.
	 * @param {Look & Wording} options
	 */
	constructor(within, options) {
		this.#options = options;
		const table = element("table", {});
		this.#grid = new Grid(table);
		this.#details.append(
			element("summary", { ariaLabel: `Table: ${options.title}` }, "Table"),
			element("div", { className: "scroller", tabIndex: 0, role: "group", ariaLabel: options.title }, table),
		);
		find("figure", HTMLElement, within).append(
			this.#legend,
			this.#canvas,
			element("figcaption", {}, this.#readout, this.#details),
		);
		this.#draw = createPlot(this.#canvas, options, {
			point: (index) => this.#readOut(index),
			pick: (index, layer) => listUsers(this.#samples[index]?.users?.(layer)),
		});
	}

	/**
	 * @param {Sample[]} samples At least one.
	 * @param {Partial<Pick<Look, "layers" | "tickStrides">>} [look] What depends on the answer.
	 */
	show(samples, look = {}) {
		const picture = JSON.stringify([samples, look]);
		this.#samples = samples;
		if (picture === this.#shown) return;
		this.#shown = picture;
		const { layers } = Object.assign(this.#options, look);
		this.#legend.hidden = layers.length === 1 && !look.layers;
		this.#legend.replaceChildren(
			...layers.map(({ name, color }) => element("li", { className: `key-${color}` }, element("bdi", {}, name))),
		);
		this.#canvas.ariaLabel = `${this.#options.title}, ${samples[0]?.label} to ${samples.at(-1)?.label}. ${this.#summary()}.`;
		this.#canvas.classList.toggle("pickable", samples[0]?.users !== undefined);
		this.#tabulate();
		this.#readOut(undefined);
		this.#draw(samples);
	}

	#tabulate() {
		if (!this.#details.open) return;
		const { labelName, layers, spell } = this.#options;
		const headings = [labelName, ...layers.map(({ name }) => name)].map((name) =>
			element("th", { scope: "col" }, name),
		);
		const rows = this.#samples.map(({ label, partial, values, users }, index) =>
			element(
				"tr",
				{},
				element("th", { scope: "row" }, partial ? `${label} (partial)` : label),
				...values.map((value, layer) => {
					const current = () => this.#samples[index]?.users?.(layer);
					return element("td", {}, users && value > 0 ? figureButton(spell(value), current) : spell(value));
				}),
			),
		);
		this.#grid.fill(element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
	}

	/** @param {number | undefined} index */
	#readOut(index) {
		const sample = index === undefined ? undefined : this.#samples[index];
		this.#readout.classList.toggle("pointed", sample !== undefined);
		setText(this.#readout, sample ? `${sample.label}: ${this.#spell(sample)}` : this.#summary());
	}

	#summary() {
		const latest = this.#samples.at(-1);
		if (!latest) return "";
		if (this.#options.layers.length > 1) return `${latest.label}: ${this.#spell(latest)}`;
		const heightOf = (/** @type {Sample} */ { values }) => values[0] || 0;
		const peak = this.#samples.reduce((best, sample) => (heightOf(sample) > heightOf(best) ? sample : best));
		return `Peak ${this.#options.spell(heightOf(peak))} (${peak.label}) · last ${this.#spell(latest)}`;
	}

	/** @param {Sample} sample */
	#spell({ values, partial }) {
		const { layers, spell } = this.#options;
		const parts = values.map((value, i) => (layers.length > 1 ? `${layers[i]?.name} ${spell(value)}` : spell(value)));
		return parts.join(" · ") + (partial ? " (partial)" : "");
	}
}
