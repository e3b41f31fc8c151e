// Settles which of a browser's windows may keep a stream open. Over HTTP/1 they share six connections to a host.
// Each window that wants a stream announces its rank, and the highest has it. Plain HTTP has no Web Locks for this.

const announceEveryMs = 1000;
const forgetAfterMs = 3500;

const [navigation] = performance.getEntriesByType("navigation");
const hasConnectionsToSpare =
	navigation instanceof PerformanceNavigationTiming && /^h[23]/.test(navigation.nextHopProtocol);

/** The window that began or got the focus last ranks highest. Chance settles a tie. */
const newRank = () => Date.now() + Math.random();

/** One window's bid for the stream. It sends "outranked" whenever it hears of a higher one, and "ring" when it regains the lead. */
export class StreamBid extends EventTarget {
	#outrankedUntil = 0;

	/** @param {AbortSignal} signal Withdraws the bid. */
	constructor(signal) {
		super();
		if (hasConnectionsToSpare) return;
		const channel = new BroadcastChannel("rollcall stream");
		let rank = 0;
		const announce = () => channel.postMessage(rank);
		const outbid = () => {
			if (!this.isHighest) this.dispatchEvent(new Event("ring"));
			rank = newRank();
			this.#outrankedUntil = 0;
			announce();
		};
		channel.addEventListener("message", ({ data: theirs }) => {
			if (theirs <= rank) return;
			this.#outrankedUntil = performance.now() + forgetAfterMs;
			this.dispatchEvent(new Event("outranked"));
		});
		addEventListener("focus", outbid, { signal });
		const timer = setInterval(announce, announceEveryMs);
		signal.addEventListener("abort", () => {
			clearInterval(timer);
			channel.close();
		});
		outbid();
	}

	get isHighest() {
		return performance.now() >= this.#outrankedUntil;
	}
}
