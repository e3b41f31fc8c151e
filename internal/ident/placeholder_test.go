package ident

import (
	"strings"
	"testing"
)

func TestWhichIDsArePlaceholders(t *testing.T) {
	for _, c := range []struct {
		everywhere, inFiles bool
		ids                 []string
	}{
		{true, true, []string{
			"undefined", "null", "NULL", "(null)", "None", "NaN", "<nil>", "-", "[object Object]", "anonymousUser", "AnonymousUser",
			"00000000-0000-0000-0000-000000000000", "{00000000-0000-0000-0000-000000000000}", strings.Repeat("0", 32),
		}},
		{false, true, []string{
			"NA", "(not set)", "nan", "none", "Null", `\N`, "N/A", "<NA>", "[unknown]", "(blank)", "[undefined]",
			"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!", "#", strings.Repeat("#", 40),
		}},
		{false, false, []string{
			"", "0", "000", "-1", "42", "Nan", "Nat", "nil", "na", "unknown", "nullable", "object Object", "#7", "(ann)", "[]", "anonymous",
			"undefined-user", "00000000-0000-0000-0000-000000000001", "用户", "\xff", strings.Repeat("x", 300),
		}},
	} {
		for _, id := range c.ids {
			if got := IsPlaceholder(id); got != c.everywhere {
				t.Errorf("IsPlaceholder(%q) = %t", id, got)
			}
			if got := IsPlaceholderInFile(id); got != c.inFiles {
				t.Errorf("IsPlaceholderInFile(%q) = %t", id, got)
			}
		}
	}
}
