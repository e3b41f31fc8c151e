// Calls the public routes, relative to the page, so that any base path works. Each question has the address's filters.

/** @import { Replies } from "./replies.js" */
import { filtersFor } from "./filters.js";
import { storedToken } from "./token.js";

/** The server, or the app around it, does not let this browser in. */
export class AccessError extends Error {
	name = "AccessError";
}

/** The server has refused a question. */
export class Refusal extends Error {
	/** @param {{code: string, message: string}} error */
	constructor({ code, message }) {
		super(message);
		this.code = code;
	}
}

/**
 * Returns a route's reply, or throws an error whose message is fit to show.
 * @template {keyof Replies} Route
 * @param {Route} route
 * @param {Record<string, string>} params
 * @param {AbortSignal} signal
 * @param {object} [body] Of a query that takes one. It goes into the URL, since an app's CSRF check would refuse a POST.
 * @returns {Promise<Replies[Route]>}
 */
export async function ask(route, params, signal, body) {
	const response = await accepted(await send(route, body ? { ...params, body: JSON.stringify(body) } : params, signal));
	return response.json().catch(() => {
		throw new Error("The reply was cut short or did not come from rollcall. Reload the page.");
	});
}

/**
 * Yields a stream's server-sent events until it ends. EventSource cannot send a token.
 * @param {string} route
 * @param {Record<string, string>} params
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<{name: string, data: string}>}
 */
export async function* listen(route, params, signal) {
	const { body } = await accepted(await send(route, params, signal));
	const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
	let rest = "";
	for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
		const frames = (rest + read.value).split("\n\n");
		rest = frames.pop() ?? "";
		for (const frame of frames) {
			const [, name, data] = /^event: (\w+)\ndata: (.*)$/s.exec(frame) ?? [];
			if (name && data) yield { name, data };
		}
	}
}

/**
 * Reports whether the sidecar wants a token other than the stored one. Its health
 * probe answers everybody and carries the challenge; an app's own check refuses the probe too.
 * @param {AbortSignal} signal
 */
export async function needsToken(signal) {
	const response = await send("healthz", {}, signal);
	return response.ok && response.headers.has("WWW-Authenticate");
}

/** @param {Response} response */
async function accepted(response) {
	if (response.ok) return response;
	const refusal = (await response.json().catch(() => undefined))?.error;
	const isOurs = typeof refusal?.code === "string" && typeof refusal.message === "string";
	if (response.status === 401 || response.type === "opaqueredirect" || (response.status === 403 && !isOurs)) {
		throw new AccessError("Your sign-in has expired. Reload the page to sign in again.");
	}
	throw isOurs ? new Refusal(refusal) : new Error(`The server answered with status ${response.status}.`);
}

/**
 * @param {string} route
 * @param {Record<string, string>} params
 * @param {AbortSignal} signal
 */
async function send(route, params, signal) {
	// The page's own address may hold a user and a password, which fetch refuses.
	const url = new URL(route, location.origin + location.pathname);
	url.search = new URLSearchParams({ ...params, ...filtersFor(route) }).toString();
	const token = storedToken();
	try {
		return await fetch(url, {
			headers: token ? { Authorization: `Bearer ${token}` } : {},
			cache: "no-store",
			redirect: "manual", // only a sign-in page redirects
			signal,
		});
	} catch (cause) {
		throw new Error("The server cannot be reached.", { cause });
	}
}
