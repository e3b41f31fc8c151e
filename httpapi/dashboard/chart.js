// A figure: a plot, a caption that reads out the point under the pointer, and the same data as a table.

/** @import { Look, Sample } from "./plot.js" */
import { element, find, setText } from "./dom.js";
import { createPlot } from "./plot.js";

/**
 * @typedef {object} Wording
 * @property {string} title
 * @property {string} labelName
 * @property {string} valueName
 * @property {(value: number) => string} spell
 */

export class Chart {
	/** @type {Sample[]} */
	#samples = [];
	#wording;
	#draw;
	#canvas = element("div", { className: "plot", role: "img" });
	#readout = element("span", { className: "readout" });
	#rows = element("tbody", {});

	/**
	 * @param {HTMLElement} within Holds the figure.
	 * @param {Look & Wording} options
	 */
	constructor(within, options) {
		this.#wording = options;
		const headings = [options.labelName, options.valueName].map((name) => element("th", { scope: "col" }, name));
		const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), this.#rows);
		const details = element(
			"details",
			{},
			element("summary", { ariaLabel: `Table: ${options.title}` }, "Table"),
			element("div", { className: "scroller", tabIndex: 0, role: "group", ariaLabel: options.title }, table),
		);
		find("figure", HTMLElement, within).append(this.#canvas, element("figcaption", {}, this.#readout, details));
		this.#draw = createPlot(this.#canvas, options, (index) => this.#readOut(index));
	}

	/** @param {Sample[]} samples At least one. */
	show(samples) {
		this.#samples = samples;
		const { title } = this.#wording;
		this.#canvas.ariaLabel = `${title}, ${samples[0]?.label} to ${samples.at(-1)?.label}. ${this.#summary()}.`;
		this.#rows.replaceChildren(
			...samples.map((sample) =>
				element("tr", {}, element("th", { scope: "row" }, sample.label), element("td", {}, this.#spell(sample))),
			),
		);
		this.#readOut(undefined);
		this.#draw(samples);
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
		const peak = this.#samples.reduce((best, sample) => (sample.value > best.value ? sample : best));
		return `Peak ${this.#wording.spell(peak.value)} (${peak.label}) · last ${this.#spell(latest)}`;
	}

	/** @param {Sample} sample */
	#spell({ value, partial }) {
		return this.#wording.spell(value) + (partial ? " (partial)" : "");
	}
}
