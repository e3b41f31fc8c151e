// The socket says that this learner is here. The stream says who else is.

const courseName = new URLSearchParams(location.search).get("course") ?? "spanish";
const courseURL = `courses/${encodeURIComponent(courseName)}`;

const signInForm = /** @type {HTMLFormElement} */ (document.getElementById("sign-in"));
const tokenField = /** @type {HTMLInputElement} */ (document.getElementById("token"));
const signOutButton = /** @type {HTMLElement} */ (document.getElementById("sign-out"));
const course = /** @type {HTMLElement} */ (document.getElementById("course"));
const list = /** @type {HTMLElement} */ (document.getElementById("here"));
const notice = /** @type {HTMLElement} */ (document.getElementById("notice"));

/** @param {Set<string>} here */
function show(here) {
	const items = [...here].sort().map((id) => {
		const item = document.createElement("li");
		item.textContent = `🟢 Learner ${id}`; // never innerHTML: an ID is any text
		return item;
	});
	list.replaceChildren(...items);
	notice.textContent = "";
}

/** @returns {EventSource} */
function followWhoIsHere() {
	/** @type {Set<string>} */
	let here = new Set();
	/** @type {string[]} */
	let parts = [];
	const stream = new EventSource(`${courseURL}/here`);
	stream.addEventListener("open", () => {
		parts = [];
	});
	stream.addEventListener("snapshot", (event) => {
		/** @type {{ids: string[], more: boolean}} */
		const { ids, more } = JSON.parse(event.data);
		parts.push(...ids);
		if (more) return;
		here = new Set(parts);
		parts = [];
		show(here);
	});
	stream.addEventListener("change", (event) => {
		/** @type {{joined: string[], left: string[]}} */
		const { joined, left } = JSON.parse(event.data);
		for (const id of joined) here.add(id);
		for (const id of left) here.delete(id);
		show(here);
	});
	stream.addEventListener("trouble", () => {
		notice.textContent = "This list may be out of date.";
	});
	return stream;
}

/** Returns once the socket has closed or the stream has given up, with both closed. */
async function stayConnected() {
	const socket = new WebSocket(new URL(`${courseURL}/socket`, location.href.replace(/^http/, "ws")));
	const stream = followWhoIsHere();
	await new Promise((resolve) => {
		socket.addEventListener("close", resolve);
		// A stream that ends connects again by itself, but not after an error status such as a proxy's 502.
		stream.addEventListener("error", (event) => {
			if (stream.readyState === EventSource.CLOSED) resolve(event);
		});
	});
	socket.close();
	stream.close();
}

async function run() {
	for (;;) {
		const session = await fetch("session").catch(() => null);
		const isSignedOut = session?.status === 401;
		signInForm.hidden = !isSignedOut;
		course.hidden = isSignedOut;
		notice.textContent = "";
		if (isSignedOut) return;
		if (session?.ok) await stayConnected();
		notice.textContent = "Connecting again…";
		// The pause is random, so that a restart does not bring every browser back at once.
		await new Promise((resolve) => setTimeout(resolve, 500 + 2000 * Math.random()));
	}
}

signInForm.addEventListener("submit", async (event) => {
	event.preventDefault();
	const headers = { Authorization: `Bearer ${encodeURIComponent(tokenField.value)}` };
	const reply = await fetch("session", { method: "POST", headers }).catch(() => null);
	if (reply?.ok) location.reload();
	else notice.textContent = "Signing in failed. Check the name, and try again.";
});

signOutButton.addEventListener("click", async () => {
	const reply = await fetch("session", { method: "DELETE" }).catch(() => null);
	if (reply?.ok) location.reload();
	else notice.textContent = "Signing out failed. Try again.";
});

run();
