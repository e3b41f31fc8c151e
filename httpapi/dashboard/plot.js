// Draws samples with uPlot. Each layer is two series: its whole samples, and its partial ones, dashed or pale.

/** @import { Segment } from "./segment.js" */
import { axisLabels } from "./axis.js";
import { steps } from "./steps.js";
import { colorOf, onThemeChange } from "./theme.js";
import uPlot from "./uplot/uPlot.esm.js";

/**
 * @typedef {object} Sample
 * @property {string} label
 * @property {string} tick A shorter label, for the axis.
 * @property {string} [tickWithYear] Takes its place where the samples are of several years.
 * @property {string} [year]
 * @property {number} ordinal Ticks go where it is a multiple of the stride.
 * @property {number[]} values One for each layer. NaN leaves a gap.
 * @property {boolean} partial
 * @property {(layer: number) => Segment | undefined} [users]
 */

/** @typedef {{name: string, color: string, isBelow?: boolean}} Layer The colour is a variable of the style sheet. */

/**
 * @typedef {object} Look
 * @property {"lines" | "bars" | "shares"} shape Bars are stacked. Shares run from 0 to 1; the others are counts.
 * @property {Layer[]} layers
 * @property {(value: number) => string} spellTick
 * @property {number[]} [tickStrides] Ascending; the first that leaves room for the labels is used.
 */

const font = "12px system-ui, sans-serif";
const ruler = document.createElement("canvas").getContext("2d");
if (ruler) ruler.font = font;
const wholeIncrements = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();
const shareIncrements = [0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1];

/**
 * @param {HTMLElement} host The plot follows its size.
 * @param {Look} look Its layers and strides may change between two drawings.
 * @param {{point: (index: number | undefined) => void, pick: (index: number, layer: number) => void}} on
 *   Told which sample is under the pointer, and what is clicked.
 * @returns {(samples: Sample[]) => void} Draws samples in place of the earlier ones.
 */
export function createPlot(host, look, on) {
	/** @type {Sample[]} */
	let samples = [];
	/** @type {uPlot | undefined} */
	let plot;
	let drawnLayers = "";
	const size = () => ({ width: host.clientWidth, height: host.clientHeight });
	const margin = look.shape === "bars" ? 0.5 : 0;
	const [least, most] = look.shape === "shares" ? [0.04, 1] : [2, Number.POSITIVE_INFINITY];

	function create() {
		plot?.destroy();
		drawnLayers = JSON.stringify(look.layers);
		/** @type {uPlot.Options} */
		const options = {
			...size(),
			legend: { show: false },
			padding: [10, 26, 0, 0],
			cursor: { y: false, drag: { x: false, y: false }, points: look.shape === "bars" ? { show: false } : {} },
			scales: {
				// Samples are evenly spaced by index, so no zone's clock changes concern the plot.
				x: { time: false, range: () => [-margin, Math.max(samples.length - 1 + margin, 0.5)] },
				y: { range: (_, min, max) => [Math.min(min * 1.1, 0), Math.min(Math.max(max * 1.1, least), most)] },
			},
			axes: [labelAxis(look, () => samples), valueAxis(look)],
			series: [{}, ...look.layers.toReversed().flatMap((layer) => seriesOf(look, layer))],
			hooks: { setCursor: [({ cursor }) => on.point(cursor.idx ?? undefined)] },
		};
		const created = new uPlot(options, columnsOf(samples, look), host);
		created.over.addEventListener("click", ({ offsetX, offsetY }) => {
			const index = created.posToIdx(offsetX);
			const sample = samples[index];
			if (sample) on.pick(index, layerAt(sample, look, created.posToVal(offsetY, "y")));
		});
		plot = created;
	}

	new ResizeObserver(() => host.clientWidth > 0 && plot?.setSize(size())).observe(host);
	onThemeChange(() => plot && create());

	return (latest) => {
		samples = latest;
		if (plot && drawnLayers === JSON.stringify(look.layers)) plot.setData(columnsOf(samples, look));
		else create();
	};
}

/**
 * Returns where each layer of a sample ends.
 * @param {Sample} sample
 * @param {Look} look
 */
function heightsOf({ values }, { shape, layers }) {
	let top = 0;
	return values.map((value, i) => {
		if (layers[i]?.isBelow) return -value;
		top = shape === "bars" ? top + value : value;
		return top;
	});
}

/**
 * Returns the part of a bar that has a height, or else the layer that ends nearest to it.
 * @param {Sample} sample
 * @param {Look} look
 * @param {number} height
 */
function layerAt(sample, look, height) {
	const heights = heightsOf(sample, look);
	const inside = heights.findIndex((end) => look.shape === "bars" && height / end > 0 && height / end <= 1);
	const distances = heights.map((end) => Math.abs(end - height));
	return inside >= 0 ? inside : distances.indexOf(Math.min(...distances));
}

/**
 * The last layer comes first, so that the lower parts of a stack are drawn over the higher.
 * @param {Sample[]} samples
 * @param {Look} look
 * @returns {uPlot.AlignedData}
 */
function columnsOf(samples, look) {
	// A dashed stretch of line has to start at the whole sample next to it.
	const touchesPartial = (/** @type {number} */ i) =>
		look.shape !== "bars" && (samples[i - 1]?.partial || samples[i + 1]?.partial);
	const heights = samples.map((sample) => heightsOf(sample, look).map((end) => (Number.isNaN(end) ? null : end)));
	const columns = look.layers.map((_, layer) => [
		samples.map(({ partial }, i) => (partial ? null : heights[i]?.[layer])),
		samples.map(({ partial }, i) => (partial || touchesPartial(i) ? heights[i]?.[layer] : null)),
	]);
	return [samples.map((_, i) => i), ...columns.toReversed().flat()];
}

/**
 * @param {Look} look
 * @param {Layer} layer
 * @returns {uPlot.Series[]} The whole samples, then the partial ones.
 */
function seriesOf({ shape, layers }, { color }) {
	const stroke = colorOf(color);
	if (shape === "bars") {
		const bars = { paths: uPlot.paths.bars?.({ size: [0.72, 48] }), points: { show: false }, width: 0 };
		return [
			{ ...bars, fill: stroke },
			{ ...bars, fill: colorOf(color, 40, "var(--card)") },
		];
	}
	const dots = { size: 7, width: 2, stroke, show: false };
	const fill = layers.length === 1 ? colorOf(color, 13) : undefined;
	return [
		{ width: 2, stroke, fill, points: { ...dots, fill: stroke, filter: (plot, series) => ends(plot, series, false) } },
		{
			width: 2,
			stroke,
			dash: [4, 4],
			points: { ...dots, fill: colorOf("card"), filter: (plot, series) => ends(plot, series - 1, true) },
		},
	];
}

/**
 * Returns the last index if its sample is partial, or whole. Its dot is all that a line of one sample shows.
 * @param {uPlot} plot
 * @param {number} wholeSeries
 * @param {boolean} partial
 */
function ends({ data }, wholeSeries, partial) {
	const last = data[0].length - 1;
	return (data[wholeSeries]?.[last] === null) === partial ? [last] : null;
}

/**
 * @param {Look} look
 * @param {() => Sample[]} samples
 * @returns {uPlot.Axis}
 */
function labelAxis(look, samples) {
	/** @type {Map<number, string>} */
	let labels = new Map();
	return {
		font,
		stroke: colorOf("muted"),
		size: 30,
		gap: 9,
		grid: { show: false },
		ticks: { show: false },
		splits({ bbox, width }, _, min, max) {
			labels = axisLabels(samples(), look.tickStrides ?? steps.day.strides, {
				middleOf: (index) => (bbox.left + (bbox.width * (index - min)) / (max - min)) / uPlot.pxRatio,
				widthOf: (text) => ruler?.measureText(text).width ?? 0,
				end: width,
			});
			return [...labels.keys()];
		},
		values: (_, indexes) => indexes.map((i) => labels.get(i) ?? ""),
	};
}

/**
 * @param {Look} look
 * @returns {uPlot.Axis}
 */
function valueAxis({ shape, spellTick }) {
	return {
		font,
		stroke: colorOf("muted"),
		size: 52,
		gap: 8,
		space: 36,
		incrs: shape === "shares" ? shareIncrements : wholeIncrements,
		grid: { width: 1, stroke: colorOf("line") },
		ticks: { show: false },
		values: (_, values) => values.map((value) => spellTick(Math.abs(value))),
	};
}
