// Chooses the labels under a plot, so that each is whole and none touches another.

/** @import { Sample } from "./plot.js" */

const gapPx = 18;

/**
 * @typedef {object} Room In CSS pixels.
 * @property {(index: number) => number} middleOf Returns where a sample is drawn.
 * @property {(text: string) => number} widthOf
 * @property {number} end Text is cut off here, and at 0.
 */

/**
 * Returns the label of each sample that gets one, by its index.
 * @param {Sample[]} samples
 * @param {number[]} strides Ascending. The first that leaves room is used, or else a multiple of the last.
 * @param {Room} room
 * @returns {Map<number, string>}
 */
export function axisLabels(samples, strides, { middleOf, widthOf, end }) {
	const spansYears = samples[0]?.year !== samples.at(-1)?.year;
	const texts = samples.map(({ tick, tickWithYear = tick }) => (spansYears ? tickWithYear : tick));
	const longest = texts.reduce((best, text) => (text.length > best.length ? text : best), "");
	const width = widthOf(longest);
	const needed = Math.max(1, Math.ceil((width + gapPx) / Math.max(middleOf(1) - middleOf(0), 0.001)));
	const largest = strides.at(-1) ?? 1;
	const stride = strides.find((candidate) => candidate >= needed) ?? Math.ceil(needed / largest) * largest;

	/** @param {(sample: Sample, index: number) => boolean} isWanted */
	function labelsWhere(isWanted) {
		const labels = new Map();
		let free = 0;
		for (const [i, sample] of samples.entries()) {
			const left = middleOf(i) - width / 2;
			if (!isWanted(sample, i) || left < free || left + width > end) continue;
			labels.set(i, texts[i]);
			free = left + width + gapPx;
		}
		return labels;
	}

	// Round places are easier to read, but it takes two labels to give a scale.
	const round = labelsWhere(({ ordinal }) => ordinal % stride === 0);
	return round.size >= 2 ? round : labelsWhere(() => true);
}
