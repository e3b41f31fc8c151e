package ident

import "strings"

const longestPlaceholderWord = len("object object")

// IsPlaceholder reports whether id is what a program writes when it has no user, such as
// "undefined", "<nil>" or the zero UUID. It neither allocates nor retains id.
func IsPlaceholder(id string) bool {
	switch id {
	case "undefined", "null", "NULL", "(null)", "None", "NaN", "<nil>", "-", "[object Object]",
		"anonymousUser", "AnonymousUser",
		"00000000-0000-0000-0000-000000000000", "{00000000-0000-0000-0000-000000000000}",
		"00000000000000000000000000000000":
		return true
	}
	return false
}

// CountPlaceholders returns how many of the IDs are placeholders.
func CountPlaceholders(ids []string) int {
	count := 0
	for _, id := range ids {
		if IsPlaceholder(id) {
			count++
		}
	}
	return count
}

// IsPlaceholderInFile is IsPlaceholder, and also knows what spreadsheets, databases
// and analytics tools write for a missing value, such as "#N/A" or "(not set)".
func IsPlaceholderInFile(id string) bool {
	switch {
	case id == "" || id == "Nan": // a given name
		return false
	case IsPlaceholder(id) || id == "NA" || id == "(not set)":
		return true
	case strings.TrimLeft(id, "#") == "": // what a spreadsheet fills a narrow column with
		return true
	}
	word := trimBrackets(id)
	if len(word) > longestPlaceholderWord {
		return false
	}
	var lower [longestPlaceholderWord]byte
	for i := range len(word) {
		lower[i] = word[i]
		if 'A' <= word[i] && word[i] <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	switch string(lower[:len(word)]) {
	case "null", "none", "nan", "undefined", "-", `\n`, "n/a",
		"#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!", "#error!":
		return true
	case "object object", "na", "nat", "nil", "n.a.", "?", ".", "blank", "empty", "missing", "unknown":
		return word != id // some of these are people's names, but no name comes in brackets
	}
	return false
}

// trimBrackets is strings.Trim without the set that it would build on each call.
func trimBrackets(text string) string {
	for text != "" && isBracket(text[0]) {
		text = text[1:]
	}
	for text != "" && isBracket(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

func isBracket(char byte) bool {
	return char == '(' || char == ')' || char == '[' || char == ']' || char == '<' || char == '>'
}
