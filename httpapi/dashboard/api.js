// Calls the public routes, relative to the page, so that any base path works. Each question has the address's filters.

/** @import { Replies } from "./replies.js" */
import { filtersFor } from "./filters.js";
import { untilAnswered } from "./repeat.js";
import { asksForPassword } from "./signin.js";
import { storedToken } from "./token.js";

/** The server sends something at least every 15 seconds. */
const mostSilenceMs = 20_000;

/** The server, or the app around it, does not let this browser in. */
export class AccessError extends Error {
	name = "AccessError";

	/** @param {boolean} hadSignInBox Whether the browser asked for a password, and got none. */
	constructor(hadSignInBox) {
		super("Your sign-in has expired. Reload the page to sign in again.");
		this.hadSignInBox = hadSignInBox;
	}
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
export function ask(route, params, signal, body) {
	const query = body ? { ...params, body: JSON.stringify(body) } : params;
	return request(route, query, signal, async (response) =>
		(await accepted(response)).json().catch(() => {
			throw new Error("The reply was cut short or did not come from rollcall. Reload the page.");
		}),
	);
}

/**
 * Yields a stream's server-sent events until it ends, and throws if it falls silent. EventSource cannot send a token.
 * @param {string} route
 * @param {Record<string, string>} params
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<{name: string, data: string}>}
 */
export async function* listen(route, params, signal) {
	const { body } = await request(route, params, signal, accepted);
	if (!body) return;
	let unfinished = "";
	let name = "";
	for await (const text of textOf(body, signal)) {
		// Only the new text is searched, since one line can take many megabytes.
		const [first, ...others] = text.split("\n");
		const lines = [unfinished + first, ...others];
		unfinished = lines.pop() ?? "";
		for (const line of lines) {
			if (line.startsWith("event: ")) name = line.slice("event: ".length);
			if (line.startsWith("data: ")) yield { name, data: line.slice("data: ".length) };
		}
	}
}

/**
 * @param {ReadableStream<BufferSource>} body
 * @param {AbortSignal} signal
 */
async function* textOf(body, signal) {
	const silence = new AbortController();
	const reading = AbortSignal.any([signal, silence.signal]);
	const reader = body.pipeThrough(new TextDecoderStream(), { signal: reading }).getReader();
	while (true) {
		const timer = setTimeout(() => silence.abort(), mostSilenceMs);
		const { done, value } = await reader
			.read()
			.catch((cause) => {
				throw new Error(silence.signal.aborted ? "The stream has fallen silent." : "The stream broke off.", { cause });
			})
			.finally(() => clearTimeout(timer));
		if (done) return;
		yield value;
	}
}

/**
 * Reports whether the sidecar wants a token other than the stored one. Its health
 * probe answers everybody and carries the challenge; an app's own check refuses the probe too.
 * @param {AbortSignal} signal
 */
export function needsToken(signal) {
	return request("healthz", {}, signal, async ({ ok, headers }) => ok && headers.has("WWW-Authenticate"));
}

/**
 * Sends a request, and sends it again for as long as no reply has been read.
 * @template T
 * @param {string} route
 * @param {Record<string, string>} params
 * @param {AbortSignal} signal
 * @param {(response: Response) => Promise<T>} read
 */
function request(route, params, signal, read) {
	// The page's own address may hold a user and a password, which fetch refuses.
	const url = new URL(route, location.origin + location.pathname);
	url.search = new URLSearchParams({ ...params, ...filtersFor(route) }).toString();
	const isBusy = (/** @type {unknown} */ error) => error instanceof Refusal && error.code === "busy";
	return untilAnswered(route, signal, (attempt) => send(url, attempt).then(read), isBusy);
}

/** @param {Response} response */
async function accepted(response) {
	if (response.ok) return response;
	const refusal = (await response.json().catch(() => undefined))?.error;
	const isOurs = typeof refusal?.code === "string" && typeof refusal.message === "string";
	if (response.status === 401 || response.type === "opaqueredirect" || (response.status === 403 && !isOurs)) {
		throw new AccessError(asksForPassword(response));
	}
	throw isOurs ? new Refusal(refusal) : new Error(`The server answered with status ${response.status}.`);
}

/**
 * @param {URL} url
 * @param {AbortSignal} signal
 */
async function send(url, signal) {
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
