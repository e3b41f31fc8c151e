// The bar in which filters are added and removed.

import { followAddress, go } from "./address.js";
import { element, find, showItems } from "./dom.js";
import { chosenGroups, filterKinds } from "./filters.js";
import { startPicker } from "./picker.js";

export function startFilterBar() {
	for (const kind of filterKinds) {
		const root = find(`#${kind}-filter`, HTMLElement);
		const picker = find(".picker", HTMLElement, root);
		const set = (/** @type {string[]} */ groups) => go({ [kind]: [...new Set(groups)].filter(Boolean).join(",") });
		startPicker(
			picker,
			() => "",
			(group) => set([...chosenGroups(kind), group]),
		);

		/** @param {string} group */
		const chip = (group) => {
			const remove = () => {
				set(chosenGroups(kind).filter((other) => other !== group));
				find("input", HTMLInputElement, picker).focus(); // the button is about to go
			};
			const label = `Remove the filter ${kind} ${group}`;
			return element(
				"li",
				{},
				element("button", { type: "button", ariaLabel: label, onclick: remove }, element("bdi", {}, group)),
			);
		};
		followAddress(() => showItems(find("ul.chips", HTMLElement, root), chosenGroups(kind), chip));
	}
}
