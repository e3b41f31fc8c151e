// The browser's own sign-in box, as for Basic auth. The request that raised it waits, and to abort that closes the box.

let isSuspected = false;

/** While this is true no request may be aborted. A page cannot see the box, so it is never certain. */
export const mayBeSigningIn = () => isSuspected;

/** @param {boolean} suspected */
export function suspectSignIn(suspected) {
	isSuspected = suspected;
}

/**
 * Reports whether a reply is of the kind for which a browser raises its box.
 * @param {Response} response
 */
export function asksForPassword({ status, headers }) {
	return status === 401 && /(^|,)\s*(Basic|Digest|NTLM|Negotiate)\b/i.test(headers.get("WWW-Authenticate") ?? "");
}

/**
 * Reports whether the server is up and guards the page with a password. Without credentials a request raises no box.
 * @param {AbortSignal} signal
 */
export function isGuardedByPassword(signal) {
	const url = new URL("dashboard/icon.svg", location.origin + location.pathname);
	return fetch(url, { credentials: "omit", cache: "no-store", redirect: "manual", signal }).then(
		asksForPassword,
		() => false,
	);
}
