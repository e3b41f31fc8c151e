// Web storage that falls back on memory where the browser forbids it.

/**
 * @param {"localStorage" | "sessionStorage"} area
 * @param {string} key
 * @returns {{get: () => string, set: (value: string) => void}} The empty string stands for no value.
 */
export function storedText(area, key) {
	let inMemory = "";
	return {
		get() {
			try {
				return window[area].getItem(key) ?? inMemory;
			} catch {
				return inMemory;
			}
		},
		set(value) {
			inMemory = value;
			try {
				if (value) window[area].setItem(key, value);
				else window[area].removeItem(key);
			} catch {
				// The value lasts until the page is reloaded.
			}
		},
	};
}
