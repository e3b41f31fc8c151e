// Wires the page together: access first, then the server's status, then the panels that depend on it.

/** @import { Status } from "./replies.js" */
import { access, ask, needsToken } from "./api.js";
import { activeUsersPanel, onlinePanel } from "./counts.js";
import { find } from "./dom.js";
import { messageOf } from "./format.js";
import { showHealth } from "./health.js";
import { clearLookup, startLookup } from "./lookup.js";
import { chosenEvent, startPicker } from "./picker.js";
import { poll } from "./poll.js";
import { retentionPanel } from "./retention.js";
import { scopeOf } from "./scope.js";
import { daysPanel, minutesPanel } from "./series.js";
import { startTheme } from "./theme.js";
import { dateBefore } from "./time.js";
import { forgetToken, hideTokenPrompt, onTokenEntered, promptForToken, storedToken } from "./token.js";

const statusEveryMs = 2000;

const board = find("#board", HTMLElement);
const forgetButton = find("#forget-token", HTMLButtonElement);

const panels = [
	onlinePanel(),
	activeUsersPanel("dau", 1),
	minutesPanel(),
	activeUsersPanel("wau", 7),
	activeUsersPanel("mau", 30),
	daysPanel(),
	retentionPanel(),
];

/** @type {Status | Error | undefined} Undefined while the page is not polling. */
let status;
let polling = new AbortController();

function currentScope() {
	if (status instanceof Error) throw status;
	if (!status) throw new Error("The server has not answered yet.");
	return scopeOf(chosenEvent(), status);
}

function startPanels() {
	if (status) for (const panel of panels) panel.start(currentScope);
}

/**
 * Sums up what the panels' answers depend on. When it changes, even the slowest panel asks again at once.
 * @param {typeof status} known
 */
function conditionOf(known) {
	if (!known || known instanceof Error) return known?.name;
	return JSON.stringify([known.redis_reachable, known.keep, dateBefore(known.now, 0)]);
}

/** @param {AbortSignal} signal */
async function refreshStatus(signal) {
	const latest = await ask("v1/status", {}, signal).catch((error) => new Error(messageOf(error)));
	if (!signal.aborted) {
		const changed = conditionOf(latest) !== conditionOf(status);
		status = latest;
		showHealth(status);
		if (changed) startPanels();
	}
	return statusEveryMs;
}

/** Takes every figure off the page too, since it would be out of date by the time it is seen. */
function pause() {
	polling.abort();
	status = undefined;
	showHealth(status);
	for (const panel of panels) panel.stop();
}

async function resume() {
	pause();
	polling = new AbortController();
	const { signal } = polling;
	// If the probe fails, so will the status, which says why.
	const locked = await needsToken(signal).catch(() => false);
	if (signal.aborted) return;
	if (locked) return lock();
	hideTokenPrompt();
	showBoard(true);
	await poll(signal, () => refreshStatus(signal));
}

function lock() {
	pause();
	clearLookup();
	showBoard(false);
	promptForToken();
}

/** @param {boolean} shown */
function showBoard(shown) {
	board.hidden = !shown;
	find("#picker", HTMLElement).hidden = !shown;
	forgetButton.hidden = !shown || !storedToken();
}

startTheme();
clearLookup();
startLookup(currentScope);
startPicker(() => {
	clearLookup();
	startPanels();
});
onTokenEntered(resume);
forgetButton.addEventListener("click", () => {
	forgetToken();
	lock();
});
access.addEventListener("unauthorized", () => !board.hidden && lock());
document.addEventListener("visibilitychange", () => (document.hidden ? pause() : resume()));
if (!document.hidden) void resume();
