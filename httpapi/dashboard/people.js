// The list of the users behind a figure, and its download.

/** @import { Segment } from "./segment.js" */
import { aim, choice, go } from "./address.js";
import { ask } from "./api.js";
import { csvLines, saveCSV } from "./csv.js";
import { element, find, setText } from "./dom.js";
import { messageOf, plural, whole } from "./format.js";
import { conditionsOf, parseSegment } from "./segment.js";

const idsPerPage = 200;
const idsPerDownloadPage = 100_000;

const dialog = find("#people", HTMLDialogElement);
const title = find("h2", HTMLElement, dialog);
const conditions = find(".conditions", HTMLElement, dialog);
const list = find(".ids", HTMLElement, dialog);
const progress = find(".note", HTMLElement, dialog);
const problem = find(".problem", HTMLElement, dialog);
const more = find("#more", HTMLButtonElement);
const download = find("#download", HTMLButtonElement);

let asking = new AbortController();
let shown = "";

dialog.addEventListener("close", () => shown && !dialog.open && go({ users: "" }));
find("#close", HTMLButtonElement).addEventListener("click", () => dialog.close());

/**
 * Returns the changes of the address that open a segment's list.
 * @param {Segment} segment
 */
export const listing = (segment) => ({ users: JSON.stringify(segment) });

/**
 * Returns a link to a user's view.
 * @param {string} id
 */
export function userLink(id) {
	return aim(element("a", { className: "id" }, element("bdi", {}, id)), {
		view: "user",
		user: id,
		year: "",
		users: "",
	});
}

/** @param {boolean} isAllowed Whether the server may be asked. */
export function showPeople(isAllowed) {
	const wanted = isAllowed ? choice("users") : "";
	if (wanted === shown) return;
	shown = wanted;
	asking.abort();
	asking = new AbortController();
	for (const part of [conditions, list, progress, problem]) part.replaceChildren();
	more.hidden = download.hidden = true;
	setText(title, "Users");
	if (!wanted) return dialog.close();
	dialog.showModal();
	try {
		open(parseSegment(wanted), asking.signal);
	} catch {
		setText(problem, "This address names no list of users. Choose the figure again.");
	}
}

/**
 * @param {Segment} segment
 * @param {AbortSignal} signal
 */
function open(segment, signal) {
	describe(segment);
	let cursor = "";
	const showMore = busily(more, signal, async () => {
		setText(progress, "Loading…");
		const page = await askPage(segment, idsPerPage, cursor, signal);
		const links = page.ids.map(userLink);
		setText(more, "Show more");
		list.append(...links.map((link) => element("li", {}, link)));
		if (cursor) links[0]?.focus();
		cursor = page.next_cursor ?? "";
		more.hidden = !cursor;
		download.hidden = page.count === 0;
		setText(title, plural(page.count, "user"));
		setText(progress, cursor ? `The first ${whole(list.children.length)} are shown.` : "");
		setText(problem, (page.warnings ?? []).map(({ message }) => message).join(" "));
	});
	more.addEventListener("click", showMore, { signal });
	const saveAll = busily(download, signal, () => save(segment, signal));
	download.addEventListener("click", saveAll, { signal });
	void showMore();
}

/**
 * A minute that has expired is answered from its hour, and the conditions then say so. The reply has
 * no edges for each of several terms, so the server is left to refuse those rather than widen them.
 * @param {Segment} segment
 * @param {number} limit
 * @param {string} cursor
 * @param {AbortSignal} signal
 */
async function askPage(segment, limit, cursor, signal) {
	const [only, ...others] = [...segment.all, ...segment.none];
	const mayWiden = only !== undefined && others.length === 0 && only.from?.includes("T");
	const page = await ask("v1/segment", mayWiden ? { widen: "true" } : {}, signal, { ...segment, limit, cursor });
	if (mayWiden) describe({ all: [{ ...only, from: page.from, to: page.to }], none: [] });
	return page;
}

/** @param {Segment} segment */
function describe(segment) {
	conditions.replaceChildren(
		...conditionsOf(segment).map(({ verb, event, when }) =>
			element("li", {}, `${verb} `, element("code", {}, element("bdi", {}, event)), ` ${when}`),
		),
	);
}

/**
 * Saves a file only once it is whole.
 * @param {Segment} segment
 * @param {AbortSignal} signal
 */
async function save(segment, signal) {
	const parts = [];
	let saved = 0;
	let cursor = "";
	do {
		const page = await askPage(segment, idsPerDownloadPage, cursor, signal);
		parts.push(new Blob([csvLines(page.ids)]));
		saved += page.ids.length;
		cursor = page.next_cursor ?? "";
		setText(progress, `Fetched ${whole(saved)} of ${plural(page.count, "user")}.`);
	} while (cursor);
	saveCSV("users.csv", parts);
}

/**
 * Returns work that does not overlap itself, and that shows its error.
 * @param {HTMLButtonElement} button
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} work
 */
function busily(button, signal, work) {
	button.ariaDisabled = "false";
	return async () => {
		if (button.ariaDisabled === "true") return;
		button.ariaDisabled = "true";
		await work().catch((error) => {
			if (signal.aborted) return;
			setText(progress, "");
			setText(problem, messageOf(error));
			if (button === more) setText(more, "Try again");
			button.hidden = false;
		});
		if (!signal.aborted) button.ariaDisabled = "false";
	};
}
