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

/**
 * Leaves equal text alone, so that a screen reader does not announce it again.
 * @param {Element} target
 * @param {string} text
 */
export function setText(target, text) {
	if (target.textContent !== text) target.textContent = text;
}

/** @param {string} name The name of a group of radio buttons. */
export function chosen(name) {
	return find(`input[name="${name}"]:checked`, HTMLInputElement).value;
}
