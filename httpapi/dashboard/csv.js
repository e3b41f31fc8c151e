// Writes IDs as `rollcall list --csv` does, so that a spreadsheet keeps them as text and rollcall reads them back.
// The rules are those of internal/app/importer, and a browser test holds the two together.

import { element } from "./dom.js";

const plainInteger = /^(0|[1-9]\d{0,10})$/;
const runsOrIsTrimmed = /^[=+\-@'#＝＋－＠]|^\p{White_Space}|\p{White_Space}$|\uFFFD/u;
// Joiners and tags belong to emoji and to scripts other than Latin.
const unseen = /(^|[ -\u024F])\p{Cf}|(?!\p{Join_Control}|[\u{E0020}-\u{E007F}])\p{Cf}|(?! )\p{Zs}/u;

const month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)";
const convertible = anyOf(
	String.raw`[\p{Sc}(., ]*\p{Nd}[\p{Nd}\p{Sc}\p{Zs}.,'’:/%()+\-e]*([ap]m?)?`,
	String.raw`\d{4}-\d\d-\d\dt[\d:.]+`,
	String.raw`(\d+[ ./\-]?)?${month}(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?[ ./,\-]*\d[\d ./,\-]*`,
	String.raw`\d+[ ./\-]?${month}`,
	"true|false",
);

const missing = String.raw`null|none|nan|undefined|\\n|n/a|#n/a|#ref!|#value!|#name\?|#div/0!|#num!|#null!|#error!`;
const doubtful = String.raw`na|nat|nil|n\.a\.|-|\?|\.|blank|empty|missing|unknown`;
const bracket = String.raw`[()\[\]<>]`;
const placeholder = anyOf(
	String.raw`${missing}|\[object object\]`,
	`${bracket}+(${missing}|${doubtful})${bracket}*`,
	`(${missing}|${doubtful})${bracket}+`,
);
const placeholderAsSpelled = /^(NA|\(not set\)|[aA]nonymousUser|\{0{8}(-0{4}){3}-0{12}\})$/;

/** @param {...string} patterns */
function anyOf(...patterns) {
	return new RegExp(`^(${patterns.join("|")})$`, "iu");
}

/** @param {string} id */
function cellOf(id) {
	if (plainInteger.test(id)) return id;
	const isPlaceholder = placeholderAsSpelled.test(id) || (placeholder.test(id) && id !== "Nan");
	const wouldBeTidied = unseen.test(id) || id !== id.normalize();
	const isAtRisk = runsOrIsTrimmed.test(id) || wouldBeTidied || convertible.test(id) || isPlaceholder;
	const text = isAtRisk ? `'${id}` : id;
	return /[,;"]|\p{White_Space}$/u.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** @param {string[]} ids */
export function csvLines(ids) {
	return ids.map((id) => `${cellOf(id)}\n`).join("");
}

/**
 * @param {string} name
 * @param {Blob[]} lines
 */
export function saveCSV(name, lines) {
	// Without the byte-order mark, a spreadsheet takes the file for one in the system's code page.
	const href = URL.createObjectURL(new Blob(["\uFEFFid\n", ...lines], { type: "text/csv" }));
	element("a", { href, download: name }).click();
	setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
