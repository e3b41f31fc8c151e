// How events are listed, wherever they are.

import { aim } from "./address.js";
import { element } from "./dom.js";

/**
 * Returns a link that chooses an event.
 * @param {string} event
 */
export const eventLink = (event) => aim(element("a", {}, element("bdi", {}, event)), { event });

/**
 * Returns a list's item, with an empty place for the event's figure.
 * @param {string} event
 */
export const eventRow = (event) => element("li", {}, eventLink(event), element("span", {}));

/**
 * Puts the events with the most users first, and equal ones in the order of their names.
 * @param {Iterable<[event: string, users: number]>} counts
 */
export const largestFirst = (counts) => [...counts].sort(([a, m], [b, n]) => n - m || (a < b ? -1 : 1));
