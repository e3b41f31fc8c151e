// Keeps one card up to date with a query.

/** @import { Coverage } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Card } from "./card.js" */
import { inTurn, poll } from "./poll.js";
import { showWarnings } from "./warnings.js";

const retryMs = 3000;

/** So that a newcomer's first mark soon shows on every card. */
const whileEmptyMs = 5000;

/** A slow query is repeated less often: it rests at least this many times as long as it ran. */
const restFactor = 5;

/**
 * @template {Coverage} Reply
 * @typedef {object} Query
 * @property {number} everyMs
 * @property {boolean} [light] Cheap enough not to wait its turn.
 * @property {(scope: Scope) => string | undefined} [obstacle] Says why the namespace cannot answer.
 * @property {(scope: Scope, signal: AbortSignal) => Promise<Reply>} load
 * @property {(reply: Reply, scope: Scope) => void} render Puts the card in its ready or empty state.
 */

/**
 * @typedef {object} Panel
 * @property {(currentScope: () => Scope) => void} start Drops what is shown, and polls anew.
 * @property {() => void} stop Drops what is shown.
 */

/**
 * @template {Coverage} Reply
 * @param {Card} card A change of one of its controls starts the query anew.
 * @param {Query<Reply>} query
 * @returns {Panel}
 */
export function panel(card, query) {
	let running = new AbortController();

	/**
	 * @param {() => Scope} currentScope
	 * @param {AbortSignal} signal
	 * @returns {Promise<number>} The pause before the next refresh.
	 */
	async function refresh(currentScope, signal) {
		try {
			const scope = currentScope();
			const obstacle = query.obstacle?.(scope);
			if (obstacle) {
				card.showEmpty(obstacle);
				return query.everyMs;
			}
			let began = 0;
			const load = () => {
				began = performance.now();
				return query.load(scope, signal);
			};
			const reply = await (query.light ? load() : inTurn(load));
			signal.throwIfAborted();
			showWarnings(card, reply.warnings);
			query.render(reply, scope);
			return Math.max(
				card.isEmpty ? whileEmptyMs : query.everyMs,
				query.light ? 0 : restFactor * (performance.now() - began),
			);
		} catch (error) {
			if (!signal.aborted) {
				showWarnings(card);
				card.showError(error);
			}
			return retryMs;
		}
	}

	function stop() {
		running.abort();
		showWarnings(card);
		card.showLoading();
	}

	/** @param {() => Scope} currentScope */
	function start(currentScope) {
		stop();
		running = new AbortController();
		const { signal } = running;
		card.root.addEventListener("change", () => start(currentScope), { signal });
		void poll(signal, () => refresh(currentScope, signal));
	}

	return { start, stop };
}
