// The list of the users behind a figure, and its download.

/** @import { Listing } from "./replies.js" */
/** @import { Segment } from "./segment.js" */
import { aim, choice, goInPlace } from "./address.js";
import { ask, Refusal } from "./api.js";
import { csvLines, saveCSV } from "./csv.js";
import { daysOf, forgetDays } from "./days.js";
import { code, element, find, setText } from "./dom.js";
import { filterKinds } from "./filters.js";
import { messageOf, plural, whole } from "./format.js";
import { conditionsOf, parseSegment, segmentSince } from "./segment.js";

/** @typedef {(limit: number, cursor: string) => Promise<Listing>} AskPage */

const idsPerPage = 200;
const idsPerDownloadPage = 100_000;
const noSuchList = "This address names no list of users. Choose the figure again.";

const dialog = find("#people", HTMLDialogElement);
const title = find("h2", HTMLElement, dialog);
const conditions = find(".conditions", HTMLElement, dialog);
const list = find(".ids", HTMLElement, dialog);
const progress = find(".note", HTMLElement, dialog);
const warnings = find(".notice", HTMLElement, dialog);
const problem = find(".problem", HTMLElement, dialog);
const more = find("#more", HTMLButtonElement);
const download = find("#download", HTMLButtonElement);

let asking = new AbortController();
let shown = "";

// The list's address is replaced, so that Back does not open it again.
dialog.addEventListener("close", () => shown && !dialog.open && goInPlace({ users: "" }));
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
	const question = wanted && JSON.stringify([wanted, ...filterKinds.map(choice)]);
	if (question === shown) return;
	shown = question;
	asking.abort();
	asking = new AbortController();
	for (const part of [conditions, list, progress, warnings, problem]) part.replaceChildren();
	more.hidden = download.hidden = true;
	setText(title, "Users");
	if (!wanted) return dialog.close();
	dialog.showModal();
	try {
		open(parseSegment(wanted), asking.signal);
	} catch {
		setText(problem, noSuchList);
	}
}

/**
 * @param {Segment} segment
 * @param {AbortSignal} signal
 */
function open(segment, signal) {
	describe(segment);
	/** @type {AskPage} */
	const askKept = (limit, cursor) =>
		askPage(segment, limit, cursor, signal).catch(async (error) => {
			if (cursor) throw error;
			segment = await withoutExpiredDays(segment, error, signal);
			describe(segment);
			return askPage(segment, limit, cursor, signal);
		});
	let cursor = "";
	const showMore = busily(more, signal, async () => {
		setText(progress, "Loading…");
		const page = await askKept(idsPerPage, cursor);
		setText(warnings, (page.warnings ?? []).map(({ message }) => message).join(" "));
		const links = page.ids.map(userLink);
		setText(more, "Show more");
		list.append(...links.map((link) => element("li", {}, link)));
		if (cursor) links[0]?.focus();
		cursor = page.next_cursor ?? "";
		more.hidden = !cursor;
		download.hidden = page.count === 0;
		setText(title, plural(page.count, "user"));
		setText(progress, cursor ? `The first ${whole(list.children.length)} are shown.` : "");
	});
	more.addEventListener("click", showMore, { signal });
	const saveAll = busily(download, signal, () => save(askKept));
	download.addEventListener("click", saveAll, { signal });
	void showMore();
}

/**
 * A link can outlast its oldest days, as one to new users does at midnight. The rest is listed, if there is any.
 * @param {Segment} segment
 * @param {unknown} error Why the segment could not be listed. It is thrown again if this cannot help.
 * @param {AbortSignal} signal
 */
async function withoutExpiredDays(segment, error, signal) {
	if (!(error instanceof Refusal) || error.code !== "too_old") throw error;
	forgetDays();
	const { own } = await daysOf("*", (route, params) => ask(route, params, signal));
	const rest = own && segmentSince(segment, own.first);
	if (!rest) throw error;
	return rest;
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
	if (only?.connected) {
		if (others.length > 0 || segment.all.length === 0) throw new Error(noSuchList);
		return ask("v1/active", { event: only.event, connected: "true", limit: String(limit), cursor }, signal);
	}
	const mayWiden = only !== undefined && others.length === 0 && only.from?.includes("T");
	const page = await ask("v1/segment", mayWiden ? { widen: "true" } : {}, signal, { ...segment, limit, cursor });
	if (mayWiden) describe({ all: [{ ...only, from: page.from, to: page.to }], none: [] });
	return page;
}

/** @param {Segment} segment */
function describe(segment) {
	conditions.replaceChildren(
		...conditionsOf(segment).map(({ verb, event, when }) => element("li", {}, `${verb} `, code(event), ` ${when}`)),
	);
}

/**
 * Saves a file only once it is whole.
 * @param {AskPage} askKept
 */
async function save(askKept) {
	const parts = [];
	let saved = 0;
	let cursor = "";
	do {
		const page = await askKept(idsPerDownloadPage, cursor);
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
		setText(problem, "");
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
