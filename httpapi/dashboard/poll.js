// Repeats work without ever overlapping it.

/**
 * Runs work now, and again after each pause that it returns, until the signal aborts.
 * @param {AbortSignal} signal
 * @param {() => Promise<number>} work Returns milliseconds.
 * @param {EventTarget} [alarm] Its "ring" ends the pause, or skips the one after the work that is running.
 */
export async function poll(signal, work, alarm) {
	while (!signal.aborted) {
		const { promise: isDue, resolve } = Promise.withResolvers();
		alarm?.addEventListener("ring", resolve);
		setTimeout(resolve, await work());
		await isDue;
		alarm?.removeEventListener("ring", resolve);
	}
}
