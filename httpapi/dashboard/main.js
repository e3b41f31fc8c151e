// Wires the page together: access first, then the server's status, then the view that the address names.

/** @import { View } from "./board.js" */
/** @import { Status } from "./replies.js" */
import { aim, choiceAmong, chosenEvent, followAddress, startAddress } from "./address.js";
import { AccessError, ask, needsToken } from "./api.js";
import { showTrouble } from "./banner.js";
import { clearBoard, showView, suspendBoard } from "./board.js";
import { forgetDays } from "./days.js";
import { find } from "./dom.js";
import { forgetFeed } from "./feed.js";
import { startFilterBar } from "./filterbar.js";
import { showHealth, showLateness } from "./health.js";
import { nowView } from "./now.js";
import { showPeople } from "./people.js";
import { startChoicePicker } from "./picker.js";
import { poll } from "./poll.js";
import { scopeOf } from "./scope.js";
import { isGuardedByPassword, mayBeSigningIn, suspectSignIn } from "./signin.js";
import { startTheme } from "./theme.js";
import { forgetToken, hideTokenPrompt, onTokenEntered, promptForToken, storedToken } from "./token.js";
import { trendsView } from "./trends.js";
import { userView } from "./user.js";

const statusEveryMs = 1000;
/** Spares Redis most of a status's work. Whether it answers, and what it has lost, is asked each time. */
const usageMaxAge = "5s";
/** The server answers for its status within half a second, whatever Redis does. */
const lateAfterMs = 1800;
const patienceMs = 10_000;
/** Each request would raise the sign-in box that the user has just dismissed. */
const restAfterDismissalMs = 30_000;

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

/**
 * Runs a request that the server answers at once. The page says so if it is late, and in the end gives it up,
 * unless it may be waiting for the user's password.
 * @template T
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<T>} request
 */
async function promptly(signal, request) {
	const waiting = new AbortController();
	const limited = AbortSignal.any([signal, waiting.signal]);
	const giveUp = setTimeout(() => waiting.abort(), patienceMs);
	const lateness = setTimeout(async () => {
		if (limited.aborted) return;
		showBoard(true);
		showLateness();
		const isGuarded = await isGuardedByPassword(limited);
		if (!isGuarded || limited.aborted) return;
		clearTimeout(giveUp);
		suspectSignIn(true);
		showTrouble("server", "Please sign in again if the browser asks. These figures may be out of date.");
	}, lateAfterMs);
	try {
		return await request(limited);
	} finally {
		clearTimeout(lateness);
		clearTimeout(giveUp);
		waiting.abort();
		suspectSignIn(false);
		if (document.hidden) pause();
	}
}

/**
 * If the probe fails, so will the status, which says why.
 * @param {AbortSignal} signal
 */
const isLocked = (signal) => promptly(signal, needsToken).catch(() => false);

/** @param {AbortSignal} signal */
async function refreshStatus(signal) {
	const asked = promptly(signal, (limited) => ask("v1/status", { max_age: usageMaxAge }, limited));
	const latest = await asked.catch((/** @type {Error} */ error) => error);
	const wasDismissed = latest instanceof AccessError && latest.hadSignInBox;
	if (latest instanceof AccessError && !wasDismissed && (await isLocked(signal))) lock();
	if (!signal.aborted) {
		if (conditionOf(latest) !== conditionOf(status)) {
			forgetDays();
			clearBoard();
		}
		status = latest;
		showHealth(status);
		showAddress();
	}
	return wasDismissed ? restAfterDismissalMs : statusEveryMs;
}

function pause() {
	polling.abort();
	suspendBoard();
}

async function resume() {
	pause();
	polling = new AbortController();
	const { signal } = polling;
	const locked = await isLocked(signal);
	if (signal.aborted) return;
	if (locked) return lock();
	hideTokenPrompt();
	showBoard(true);
	await poll(signal, () => refreshStatus(signal));
}

function lock() {
	pause();
	status = undefined;
	forgetFeed();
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
document.addEventListener("visibilitychange", () => {
	// The user may be fetching their password from another tab.
	if (mayBeSigningIn()) return;
	if (document.hidden) pause();
	else void resume();
});
if (!document.hidden) void resume();
