// Sends a request again if it gets no answer. The first is never given up, so a query that is merely slow still ends.

import { mayBeSigningIn } from "./signin.js";

const leastPatienceMs = 6000;
const mostPatienceMs = 120_000;

/** A route that is known to be slow gets this many times as long as it last took, so that it does not run twice. */
const slowFactor = 3;

/** @type {Map<string, number>} */
const lastTookMs = new Map();

/**
 * Settles as the first attempt that ends does. At most two run at a time, and each repeat gets twice as long as the last.
 * @template T
 * @param {string} route
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<T>} attempt
 * @param {(error: unknown) => boolean} isBusy Whether a repeat was refused for lack of room, which the first may be taking.
 * @returns {Promise<T>}
 */
export async function untilAnswered(route, signal, attempt, isBusy) {
	/** @type {PromiseWithResolvers<Attempt>} */
	const { promise: ended, resolve } = Promise.withResolvers();
	/** @typedef {{outcome: Promise<T>, began: number, controller: AbortController}} Attempt */
	const start = (/** @type {(error: unknown) => boolean} */ isIgnored) => {
		const controller = new AbortController();
		const outcome = attempt(AbortSignal.any([signal, controller.signal]));
		const started = { outcome, began: performance.now(), controller };
		outcome.then(
			() => resolve(started),
			(error) => controller.signal.aborted || isIgnored(error) || resolve(started),
		);
		return started;
	};

	const first = start(() => false);
	/** @type {Attempt | undefined} */
	let repeat;
	let timer = 0;
	const repeatAfter = (/** @type {number} */ patienceMs) => {
		const again = () => {
			// To abort a request would close the browser's sign-in box.
			if (!repeat || !mayBeSigningIn()) {
				repeat?.controller.abort();
				repeat = start(isBusy);
			}
			repeatAfter(2 * patienceMs);
		};
		timer = setTimeout(again, Math.min(patienceMs, mostPatienceMs));
	};
	repeatAfter(Math.max(leastPatienceMs, slowFactor * (lastTookMs.get(route) ?? 0)));

	const winner = await ended;
	clearTimeout(timer);
	lastTookMs.set(route, performance.now() - winner.began);
	(winner === first ? repeat : first)?.controller.abort();
	return winner.outcome;
}
