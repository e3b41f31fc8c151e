// Who is connected. The rest of a view goes on if this alone is refused, as it is to a Redis user without its commands.

/** @import { Answer, Ask } from "./board.js" */
/** @import { Scope } from "./scope.js" */
import { Refusal } from "./api.js";
import { plural } from "./format.js";
import { NamesCard } from "./names.js";

export const connectedCard = new NamesCard("connected");

/** @param {unknown} error */
function refusalOnly(error) {
	if (error instanceof Refusal) return error;
	throw error;
}

/**
 * @param {Scope} scope
 * @param {Ask} ask
 * @returns {Promise<Answer>}
 */
export async function connectedAnswer(scope, ask) {
	// Apps connect their users to rooms and the like, and seldom to the default event.
	const event = scope.event === "active" ? "*" : scope.event;
	const params = { event, connected: "true", limit: String(NamesCard.mostNames) };
	const reply = scope.hasConnections ? await ask("v1/active", params).catch(refusalOnly) : undefined;
	const draw = () => {
		connectedCard.root.hidden = !reply;
		if (!reply || reply instanceof Refusal) return connectedCard.showEmpty(reply?.message ?? "");
		if (reply.count === 0) return connectedCard.showEmpty("Nobody is connected.");
		connectedCard.show(reply, { all: [{ event, connected: true }], none: [] });
		connectedCard.showCaption(`${plural(reply.count, "user")}${event === "*" ? ", to any event" : ""}`);
	};
	return [connectedCard, draw];
}

/**
 * Says whether a user is connected to any event, if that is known.
 * @param {string} id
 * @param {Scope} scope
 * @param {Ask} ask
 */
export async function connectionWords(id, { hasConnections }, ask) {
	if (hasConnections === undefined) return [];
	if (!hasConnections) return ["Not connected; no connections are open."];
	const reply = await ask("v1/active/check", { event: "*", connected: "true" }, { ids: [id] }).catch(refusalOnly);
	if (reply instanceof Refusal) return [`Their connections are not known: ${reply.message}`];
	return [reply.active[id] ? "Connected now." : "Not connected."];
}
