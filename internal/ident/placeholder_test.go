package ident

import (
	"strings"
	"testing"
)

func TestIsPlaceholder(t *testing.T) {
	for want, ids := range map[bool][]string{
		true: {
			"null", "NULL", "undefined", "None", "NaN", "nan", "-", `\N`, "N/A", "[object Object]",
			"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!", "#", strings.Repeat("#", 40),
			"(null)", "<nil>", "<NA>", "[unknown]", "(blank)", "[undefined]",
			"00000000-0000-0000-0000-000000000000", "{00000000-0000-0000-0000-000000000000}", strings.Repeat("0", 32),
		},
		false: {
			"", "0", "000", "-1", "42", "Nan", "Nat", "nil", "na", "unknown", "nullable", "object Object", "#7", "(ann)", "[]",
			"undefined-user", "00000000-0000-0000-0000-000000000001", "用户", "\xff", strings.Repeat("x", 300),
		},
	} {
		for _, id := range ids {
			if got := IsPlaceholder(id); got != want {
				t.Errorf("IsPlaceholder(%q) = %t, want %t", id, got, want)
			}
			if allocations := testing.AllocsPerRun(10, func() { IsPlaceholder(id) }); allocations > 0 {
				t.Errorf("IsPlaceholder(%q) allocates %v times", id, allocations)
			}
		}
	}
}
