// Repeats work without ever overlapping it, and bounds the heavy queries in flight.

/**
 * Runs work now, and again after each pause that it returns, until the signal aborts.
 * @param {AbortSignal} signal
 * @param {() => Promise<number>} work Returns milliseconds.
 */
export async function poll(signal, work) {
	while (!signal.aborted) {
		const pauseMs = await work();
		await new Promise((resolve) => setTimeout(resolve, pauseMs));
	}
}

/** Leaves most of the server's slots, and of the browser's connections, to others. */
let freeSlots = 2;

/** @type {((value?: unknown) => void)[]} */
const waiting = [];

/**
 * Runs heavy work once a slot is free, first come, first served.
 * @template T
 * @param {() => Promise<T>} work
 */
export async function inTurn(work) {
	if (freeSlots > 0) freeSlots--;
	else await new Promise((resolve) => waiting.push(resolve));
	try {
		return await work();
	} finally {
		const next = waiting.shift();
		if (next) next();
		else freeSlots++;
	}
}
