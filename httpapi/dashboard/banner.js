// What is said above the cards: one trouble, the replies' warnings, and where the data is.

/** @import { Days, Notice } from "./replies.js" */
import { aim } from "./address.js";
import { element, find, setText } from "./dom.js";
import { dateRange } from "./time.js";

const outage = find("#outage", HTMLElement);
const list = find("#warnings", HTMLElement);
const elsewhere = find("#elsewhere", HTMLElement);

/** The first one that is set is shown, since it is the cause of the others. */
const troubles = { server: "", view: "" };

/**
 * @param {keyof typeof troubles} source
 * @param {string} message Empty once it is over.
 */
export function showTrouble(source, message) {
	troubles[source] = message;
	setText(outage, troubles.server || troubles.view);
}

/** @param {Notice[]} warnings */
export function showWarnings(warnings) {
	// The page offers the dates that hold data itself.
	const shown = warnings.filter(({ code }) => code !== "outside_data");
	const messages = [...new Set(shown.map(({ message }) => message))].sort();
	if (messages.join("") === list.textContent) return;
	list.replaceChildren(...messages.map((message) => element("p", { className: "notice" }, message)));
}

/** @param {Days & {event: string} | undefined} data Where there are marks, if the view misses them. */
export function showElsewhere(data) {
	elsewhere.hidden = !data;
	if (!data) return;
	const { event, first, last } = data;
	setText(find("bdi", HTMLElement, elsewhere), event);
	setText(find("span", HTMLElement, elsewhere), dateRange(first, last));
	aim(find("a", HTMLAnchorElement, elsewhere), { view: "trends", event, range: "data", from: "", to: "" });
}
