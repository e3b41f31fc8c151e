// A card that names the first few users of a list.

/** @import { Listing } from "./replies.js" */
/** @import { Segment } from "./segment.js" */
import { aim } from "./address.js";
import { Card } from "./card.js";
import { element, find, showItems } from "./dom.js";
import { whole } from "./format.js";
import { listing, userLink } from "./people.js";

export class NamesCard extends Card {
	static mostNames = 40;

	/**
	 * @param {Listing} first The list's first page.
	 * @param {Segment} everybody
	 */
	show({ ids, count }, everybody) {
		showItems(find(".ids", HTMLElement, this.root), ids, (id) => element("li", {}, userLink(id)));
		aim(find(".rest", HTMLAnchorElement, this.root), listing(everybody));
		this.write(".rest", count > ids.length ? `List all ${whole(count)}` : "Download");
		this.showContent();
	}
}
