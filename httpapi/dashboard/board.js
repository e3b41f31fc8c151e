// Keeps the cards of one view up to date, in rounds. A round's answers appear together, so that no two cards contradict each other.

/** @import { Card } from "./card.js" */
/** @import { Notice } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
import { ask } from "./api.js";
import { showElsewhere, showTrouble, showWarnings } from "./banner.js";
import { messageOf } from "./format.js";
import { poll } from "./poll.js";

const retryMs = 2000;

/** The figures are dimmed once a round has run this long, or for half of the view's pause if that is longer. */
const overdueMs = 3000;

/** Slow rounds are repeated less often: they rest at least this many times as long as they ran. */
const restFactor = 3;

/**
 * @typedef {<Route extends keyof import("./replies.js").Replies>(route: Route, params: Record<string, string>, body?: object)
 *   => Promise<import("./replies.js").Replies[Route]>} Ask
 * @typedef {[card: Card | undefined, draw: () => void]} Answer Drawing puts the card in its ready or empty state.
 */

/**
 * @typedef {object} View
 * @property {Card[]} cards
 * @property {number} everyMs
 * @property {(scope: Scope, ask: Ask) => AsyncGenerator<Answer>} round Asks one question after another.
 * @property {(currentScope: () => Scope, signal: AbortSignal) => void} [follow] Starts what runs beside the rounds.
 */

let rounds = new AbortController();
let following = new AbortController();

/** @type {View | undefined} */
let shown;

/** How long the shown view's last whole round took. */
let lastRoundMs = 0;

const alarm = new EventTarget();

/** Starts the next round at once, since the figures are known to have changed. */
export function hurry() {
	alarm.dispatchEvent(new Event("ring"));
}

/** Stops asking. The figures keep their place and the focus, but are dimmed until the next round. */
export function suspendBoard() {
	rounds.abort();
	following.abort();
	document.body.classList.add("stale");
}

/** Stops asking, and takes every figure off the page. */
export function clearBoard() {
	suspendBoard();
	for (const card of shown?.cards ?? []) card.showLoading();
	shown = undefined;
	lastRoundMs = 0;
	document.body.classList.remove("stale");
	showTrouble("view", "");
	showWarnings([]);
	showElsewhere(undefined);
}

/**
 * Starts a view's rounds, unless they run already and the address asks nothing new.
 * @param {View} view
 * @param {() => Scope} currentScope
 */
export function showView(view, currentScope) {
	const changed = view.cards.filter((card) => card.followAddress());
	if (view !== shown || changed.length === view.cards.length) clearBoard();
	shown = view;
	if (following.signal.aborted) {
		following = new AbortController();
		view.follow?.(currentScope, following.signal);
	}
	if (rounds.signal.aborted || changed.length > 0) {
		rounds.abort();
		rounds = new AbortController();
		const { signal } = rounds;
		void poll(signal, () => runRound(view, currentScope, signal), alarm);
	}
}

/**
 * @param {View} view
 * @param {() => Scope} currentScope
 * @param {AbortSignal} signal
 * @returns {Promise<number>} The pause before the next round.
 */
async function runRound(view, currentScope, signal) {
	const began = performance.now();
	/** @type {Notice[]} */
	const warnings = [];
	/** @type {Ask} */
	const askInRound = async (route, params, body) => {
		const reply = await ask(route, params, signal, body);
		if ("warnings" in reply) warnings.push(...(reply.warnings ?? []));
		return reply;
	};
	const patienceMs = Math.max(overdueMs, view.everyMs / 2);
	const hadAnswers = view.cards.every((card) => card.hasAnswer);
	const overdue = setTimeout(() => {
		if (signal.aborted) return;
		document.body.classList.add("stale");
		if (hadAnswers) showTrouble("view", "An answer is overdue, so these figures may be out of date.");
	}, patienceMs);
	try {
		const draws = [];
		for await (const [card, draw] of view.round(currentScope(), askInRound)) {
			signal.throwIfAborted();
			// While no card has an older answer, none needs to wait for the slower ones.
			if (card && draws.length === 0 && !view.cards.slice(view.cards.indexOf(card)).some((later) => later.hasAnswer)) {
				draw();
			} else draws.push(draw);
		}
		signal.throwIfAborted();
		for (const draw of draws) draw();
		showWarnings(warnings);
		const tookMs = performance.now() - began;
		const usualMs = Math.min(tookMs, lastRoundMs);
		lastRoundMs = tookMs;
		// A round that was held up has old answers from before the wait. They stay dimmed for one more.
		const wasHeldUp = tookMs > patienceMs + restFactor * usualMs;
		if (!wasHeldUp || !hadAnswers) showTrouble("view", "");
		if (wasHeldUp) return 0;
		document.body.classList.remove("stale");
		return Math.max(view.everyMs, restFactor * usualMs);
	} catch (error) {
		if (!signal.aborted) {
			for (const card of view.cards) card.showFailure();
			showTrouble("view", messageOf(error));
			showWarnings([]);
			showElsewhere(undefined);
			document.body.classList.remove("stale");
		}
		return retryMs;
	} finally {
		clearTimeout(overdue);
	}
}
