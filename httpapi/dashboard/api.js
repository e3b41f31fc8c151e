// Calls the public routes. Every URL is relative, so any base path works.

/** @import { Replies } from "./replies.js" */
import { storedToken } from "./token.js";

/** Longer than the server takes to give up on Redis, so that its own error is the one shown. */
const patienceMs = 10_000;

/** Fires "unauthorized" when the server wants a token, or another one. */
export const access = new EventTarget();

/**
 * Returns a route's reply, or throws an error whose message is fit to show.
 * @template {keyof Replies} Route
 * @param {Route} route
 * @param {Record<string, string>} params
 * @param {AbortSignal} signal
 * @param {object} [body] Makes the request a POST.
 * @returns {Promise<Replies[Route]>}
 */
export async function ask(route, params, signal, body) {
	const query = new URLSearchParams(params).toString();
	const response = await send(query ? `${route}?${query}` : route, signal, body);
	const reply = await response.json().catch(() => undefined);
	if (response.status === 401) access.dispatchEvent(new Event("unauthorized"));
	if (!response.ok) throw new Error(reply?.error?.message ?? `The server answered with status ${response.status}.`);
	if (!reply) throw new Error("The reply was cut short or did not come from rollcall. Reload the page.");
	return reply;
}

/**
 * Reports whether the server wants a token other than the stored one. The
 * health probe is open to all and carries the challenge, so no request fails.
 * @param {AbortSignal} signal
 */
export async function needsToken(signal) {
	const response = await send("healthz", signal);
	return response.status === 401 || response.headers.has("WWW-Authenticate");
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 * @param {object} [body]
 */
async function send(url, signal, body) {
	const token = storedToken();
	const timeout = AbortSignal.timeout(patienceMs);
	try {
		return await fetch(url, {
			method: body ? "POST" : "GET",
			body: body && JSON.stringify(body),
			headers: token ? { Authorization: `Bearer ${token}` } : {},
			cache: "no-store",
			signal: AbortSignal.any([signal, timeout]),
		});
	} catch (cause) {
		throw new Error(timeout.aborted ? "The server did not answer in time." : "The server cannot be reached.", {
			cause,
		});
	}
}
