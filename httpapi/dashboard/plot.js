// Draws samples with uPlot. Partial ones are a second series, dashed or hollow.

import { colorOf, onThemeChange } from "./theme.js";
import uPlot from "./uplot/uPlot.esm.js";

/**
 * @typedef {object} Sample
 * @property {string} label
 * @property {string} tick A shorter label, for the axis.
 * @property {number} ordinal Ticks go where it is a multiple of the stride.
 * @property {number} value
 * @property {boolean} partial
 */

/**
 * @typedef {object} Look
 * @property {"area" | "bars" | "curve"} shape A curve is of shares from 0 to 1; the others are of counts.
 * @property {number[]} tickStrides Ascending; the first that leaves room for the labels is used.
 * @property {(value: number) => string} spellTick
 */

const font = "12px system-ui, sans-serif";
const tickSpacingPx = 60;
const wholeIncrements = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();

/**
 * @param {HTMLElement} host The plot follows its size.
 * @param {Look} look
 * @param {(index: number | undefined) => void} onPoint Told which sample is under the pointer.
 * @returns {(samples: Sample[]) => void} Draws samples in place of the earlier ones.
 */
export function createPlot(host, look, onPoint) {
	/** @type {Sample[]} */
	let samples = [];
	/** @type {uPlot | undefined} */
	let plot;
	const size = () => ({ width: host.clientWidth, height: host.clientHeight });
	const margin = look.shape === "bars" ? 0.5 : 0;

	/** @type {Omit<uPlot.Options, "width" | "height">} */
	const options = {
		legend: { show: false },
		padding: [10, look.shape === "curve" ? 24 : 16, 0, 0],
		cursor: { y: false, drag: { x: false, y: false }, points: look.shape === "bars" ? { show: false } : {} },
		scales: {
			// Samples are evenly spaced by index, so no zone's clock changes concern the plot.
			x: { time: false, range: () => [-margin, Math.max(samples.length - 1 + margin, 0.5)] },
			y: { range: (_, __, max) => [0, look.shape === "curve" ? 1 : Math.max(max * 1.1, 2)] },
		},
		axes: [labelAxis(look, () => samples), valueAxis(look)],
		series: [{}, ...seriesOf(look)],
		hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
	};

	new ResizeObserver(() => host.clientWidth > 0 && plot?.setSize(size())).observe(host);
	onThemeChange(() => plot?.redraw(false));

	return (latest) => {
		samples = latest;
		const data = columnsOf(samples, look);
		if (plot) plot.setData(data);
		else plot = new uPlot({ ...options, ...size() }, data, host);
	};
}

/**
 * @param {Sample[]} samples
 * @param {Look} look
 * @returns {uPlot.AlignedData}
 */
function columnsOf(samples, { shape }) {
	// A dashed stretch of line has to start at the whole sample next to it.
	const touchesPartial = (/** @type {number} */ i) =>
		shape !== "bars" && (samples[i - 1]?.partial || samples[i + 1]?.partial);
	return [
		samples.map((_, i) => i),
		samples.map(({ value, partial }) => (partial ? null : value)),
		samples.map(({ value, partial }, i) => (partial || touchesPartial(i) ? value : null)),
	];
}

/**
 * @param {Look} look
 * @returns {uPlot.Series[]} The whole samples, then the partial ones.
 */
function seriesOf({ shape }) {
	const stroke = () => colorOf("accent");
	const wash = () => colorOf("accent-wash");
	if (shape === "bars") {
		const bars = { paths: uPlot.paths.bars?.({ size: [0.72, 48], radius: 0.15 }), points: { show: false } };
		return [
			{ ...bars, width: 0, fill: stroke },
			{ ...bars, width: 1, stroke, fill: wash, dash: [3, 3] },
		];
	}
	const dots = { size: 7, width: 2, stroke };
	return [
		{ width: 2, stroke, fill: wash, points: { ...dots, show: shape === "curve", fill: stroke } },
		{
			width: 2,
			stroke,
			dash: [4, 4],
			points: { ...dots, show: false, fill: () => colorOf("card"), filter: partialIndexes },
		},
	];
}

/** @param {uPlot} plot */
function partialIndexes({ data: [indexes, whole] }) {
	return Array.from(indexes).filter((i) => whole?.[i] === null);
}

/**
 * @param {Look} look
 * @param {() => Sample[]} samples
 * @returns {uPlot.Axis}
 */
function labelAxis({ tickStrides }, samples) {
	return {
		font,
		stroke: () => colorOf("muted"),
		size: 30,
		gap: 9,
		grid: { show: false },
		ticks: { show: false },
		splits({ width }) {
			const needed = (samples().length * tickSpacingPx) / width;
			const stride = tickStrides.find((candidate) => candidate >= needed) ?? Math.ceil(needed);
			return samples().flatMap(({ ordinal }, i) => (ordinal % stride === 0 ? [i] : []));
		},
		values: (_, indexes) => indexes.map((i) => samples()[i]?.tick ?? ""),
	};
}

/**
 * @param {Look} look
 * @returns {uPlot.Axis}
 */
function valueAxis({ shape, spellTick }) {
	return {
		font,
		stroke: () => colorOf("muted"),
		size: 48,
		gap: 8,
		space: 36,
		incrs: shape === "curve" ? [0.25, 0.5, 1] : wholeIncrements,
		grid: { width: 1, stroke: () => colorOf("line") },
		ticks: { show: false },
		values: (_, values) => values.map((value) => spellTick(value)),
	};
}
