// The dates that Trends shows: a preset or two fields, cut to start where the data does.

/** @import { Days } from "./replies.js" */
/** @import { Step } from "./steps.js" */
import { aim, choice, choiceAmong, followAddress, go } from "./address.js";
import { find } from "./dom.js";
import { steps } from "./steps.js";
import { addDays, dayNumber, earlier, isDate, later } from "./time.js";

/** The choices that the range depends on. */
export const rangeChoices = ["range", "from", "to"];

const form = find("#range", HTMLFormElement);
const fields = { from: find("#from", HTMLInputElement), to: find("#to", HTMLInputElement) };

/** So that a refresh leaves alone what the user is typing. */
let filledWith = "";

export const chosenPreset = () =>
	isDate(choice("from")) ? undefined : choiceAmong("range", ["30", "90", "365", "data"]);

export function startRange() {
	form.addEventListener("submit", (submission) => {
		submission.preventDefault();
		const [from = "", to = ""] = [fields.from.value, fields.to.value].sort();
		go({ range: "", from, to });
	});
	followAddress(() => {
		for (const link of form.querySelectorAll("a")) {
			aim(link, { range: link.dataset.range ?? "", from: "", to: "" });
			link.ariaCurrent = String(link.dataset.range === chosenPreset());
		}
	});
}

/**
 * Returns the first and the last date that the address asks for, and puts them into the fields.
 * @param {string} today
 * @param {Days | undefined} data
 * @returns {Days}
 */
export function chosenRange(today, data) {
	const preset = chosenPreset();
	let range = { first: choice("from"), last: later(choice("from"), isDate(choice("to")) ? choice("to") : today) };
	// Marks for a user's own date can be ahead of today.
	if (preset === "data" && data) range = { first: earlier(data.first, today), last: earlier(data.last, today) };
	else if (preset) range = { first: addDays(today, 1 - (Number(preset) || 30)), last: today };
	if (filledWith !== range.first + range.last) {
		filledWith = range.first + range.last;
		fields.from.value = range.first;
		fields.to.value = range.last;
	}
	return range;
}

/**
 * Returns the chosen step, or else one that gives a readable number of them, and shows which it is.
 * @param {Days} range
 * @returns {Step}
 */
export function chosenStep({ first, last }) {
	const days = dayNumber(last) - dayNumber(first) + 1;
	const usual = days <= 35 ? "day" : days <= 220 ? "week" : "month";
	const name = choiceAmong("step", [usual, "day", "week", "month"]);
	find(`[name=step][value=${name}]`, HTMLInputElement).checked = true;
	return steps[name];
}
