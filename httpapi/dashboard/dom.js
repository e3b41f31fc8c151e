// Finds and builds elements. Strings only ever become text nodes.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, type, within = document) {
	const found = within.querySelector(selector);
	if (!(found instanceof type)) throw new Error(`The page has no ${type.name} at ${selector}.`);
	return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
	const created = Object.assign(document.createElement(tag), properties);
	created.append(...children);
	return created;
}

/** @param {string} text An ID or an event, whose direction of writing must not affect the sentence around it. */
export const code = (text) => element("code", {}, element("bdi", {}, text));

/**
 * Leaves equal text alone, so that a screen reader does not announce it again.
 * @param {Element} target
 * @param {string} text
 */
export function setText(target, text) {
	if (target.textContent !== text) target.textContent = text;
}

/** @type {WeakMap<Element, Map<string, HTMLElement>>} */
const itemsOf = new WeakMap();

/**
 * Gives a list one item for each key, in order. Those that stay are the same elements, and keep the focus.
 * @param {HTMLElement} list
 * @param {string[]} keys
 * @param {(key: string) => HTMLElement} create
 */
export function showItems(list, keys, create) {
	const focused = document.activeElement;
	const hadFocus = list.contains(focused);
	const items = new Map(keys.map((key) => [key, itemsOf.get(list)?.get(key) ?? create(key)]));
	itemsOf.set(list, items);
	const wanted = [...items.values()];
	if (wanted.length !== list.children.length || wanted.some((item, i) => item !== list.children[i])) {
		list.replaceChildren(...wanted);
		const heir = list.contains(focused) ? focused : list.querySelector("a");
		if (hadFocus && heir instanceof HTMLElement) heir.focus({ preventScroll: true });
	}
	return items;
}
