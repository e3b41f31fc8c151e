// The filters: which groups of users every figure is limited to, and which it leaves out.

import { choice } from "./address.js";

export const filterKinds = /** @type {const} */ (["only", "except"]);

/** The other routes are about given users, or about none. */
const filteredRoutes = [
	"v1/active",
	"v1/active/changes",
	"v1/active/count",
	"v1/counts",
	"v1/frequency",
	"v1/lifecycle",
	"v1/retention",
	"v1/segment",
	"v1/series",
];

/**
 * Returns the events and patterns of one kind of filter. The address lists them as the routes do.
 * @param {(typeof filterKinds)[number]} kind
 */
export function chosenGroups(kind) {
	return [...new Set(choice(kind).split(",").filter(Boolean))];
}

export const isFiltered = () => filterKinds.some((kind) => chosenGroups(kind).length > 0);

/**
 * Returns the parameters by which a route applies the address's filters.
 * @param {string} route
 * @returns {Record<string, string>}
 */
export function filtersFor(route) {
	if (!filteredRoutes.includes(route)) return {};
	const kinds = filterKinds.filter((kind) => chosenGroups(kind).length > 0);
	return Object.fromEntries(kinds.map((kind) => [kind, chosenGroups(kind).join(",")]));
}
