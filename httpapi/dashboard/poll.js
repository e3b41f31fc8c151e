// Repeats work without ever overlapping it.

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
