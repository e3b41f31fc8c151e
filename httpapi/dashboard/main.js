// Wires the page together: access first, then the server's status, then the view that the address names.

/** @import { View } from "./board.js" */
/** @import { Status } from "./replies.js" */
import { aim, choiceAmong, chosenEvent, followAddress, startAddress } from "./address.js";
import { AccessError, ask, needsToken } from "./api.js";
import { clearBoard, showView, suspendBoard } from "./board.js";
import { forgetDays } from "./days.js";
import { find } from "./dom.js";
import { startFilterBar } from "./filterbar.js";
import { showHealth, showLateness } from "./health.js";
import { nowView } from "./now.js";
import { showPeople } from "./people.js";
import { startChoicePicker } from "./picker.js";
import { poll } from "./poll.js";
import { scopeOf } from "./scope.js";
import { startTheme } from "./theme.js";
import { forgetToken, hideTokenPrompt, onTokenEntered, promptForToken, storedToken } from "./token.js";
import { trendsView } from "./trends.js";
import { userView } from "./user.js";

const statusEveryMs = 1000;
/** The server answers for its status within half a second, whatever Redis does. */
const lateAfterMs = 1800;
const patienceMs = 10_000;

const board = find("#board", HTMLElement);
const forgetButton = find("#forget-token", HTMLButtonElement);

/** @type {Record<string, View | undefined>} Health needs only the status. */
const views = { now: nowView(), trends: trendsView(), user: userView() };

/** @type {Status | Error | undefined} Undefined until the server has let the page in. */
let status;
let polling = new AbortController();

function currentScope() {
	if (status instanceof Error) throw status;
	if (!status) throw new Error("The server has not answered yet.");
	return scopeOf(chosenEvent(), status);
}

function showAddress() {
	const chosen = choiceAmong("view", ["now", "trends", "user", "health"]);
	for (const link of document.querySelectorAll("nav a")) {
		const name = link.id.replace("to-", "");
		if (link instanceof HTMLAnchorElement) aim(link, { view: name === "now" ? "" : name });
		link.ariaCurrent = name === chosen ? "page" : null;
		find(`#${name}-view`, HTMLElement).hidden = name !== chosen;
	}
	const view = views[chosen];
	if (!view || !status) clearBoard();
	else if (!document.hidden) showView(view, currentScope);
	showPeople(status !== undefined);
}

/**
 * Sums up what the answers depend on. When it changes, the view starts anew.
 * @param {typeof status} known
 */
function conditionOf(known) {
	if (!known || known instanceof Error) return known?.name;
	return JSON.stringify([known.redis_reachable, known.keep, known.now.slice(0, 10)]);
}

/** @param {AbortSignal} signal */
async function refreshStatus(signal) {
	const limited = AbortSignal.any([signal, AbortSignal.timeout(patienceMs)]);
	const lateness = setTimeout(() => signal.aborted || showLateness(), lateAfterMs);
	const latest = await ask("v1/status", {}, limited).catch((/** @type {Error} */ error) => error);
	clearTimeout(lateness);
	if (latest instanceof AccessError && (await needsToken(limited).catch(() => false))) lock();
	if (!signal.aborted) {
		if (conditionOf(latest) !== conditionOf(status)) {
			forgetDays();
			clearBoard();
		}
		status = latest;
		showHealth(status);
		showAddress();
	}
	return statusEveryMs;
}

function pause() {
	polling.abort();
	suspendBoard();
}

async function resume() {
	pause();
	polling = new AbortController();
	const { signal } = polling;
	// If the probe fails, so will the status, which says why.
	const locked = await needsToken(AbortSignal.any([signal, AbortSignal.timeout(lateAfterMs)])).catch(() => false);
	if (signal.aborted) return;
	if (locked) return lock();
	hideTokenPrompt();
	showBoard(true);
	await poll(signal, () => refreshStatus(signal));
}

function lock() {
	pause();
	status = undefined;
	showHealth(status);
	showAddress();
	showBoard(false);
	promptForToken();
}

/** @param {boolean} shown */
function showBoard(shown) {
	for (const part of [board, find("#picker", HTMLElement), find("nav", HTMLElement)]) part.hidden = !shown;
	forgetButton.hidden = !shown || !storedToken();
}

startAddress();
startTheme();
startChoicePicker(find("#picker", HTMLElement), "event", () => "active");
startFilterBar();
followAddress(() => {
	showAddress();
	// The link that was followed may have gone with its view or its list.
	if (status && !document.activeElement?.closest("body *")?.checkVisibility()) {
		find("nav [aria-current]", HTMLElement).focus({ preventScroll: true });
	}
});
onTokenEntered(resume);
forgetButton.addEventListener("click", () => {
	forgetToken();
	lock();
});
document.addEventListener("visibilitychange", () => (document.hidden ? pause() : resume()));
if (!document.hidden) void resume();
