package ident

import (
	"math/big"
	"regexp"
	"strings"
	"testing"
)

func TestOnlyLowerCaseUUIDsArePackedAndEachUnpacks(t *testing.T) {
	const sample = "7d444840-9dc0-11d1-b245-5ffdce74fad2"
	isUUID := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	for at := range len(sample) {
		for char := range 256 {
			name := sample[:at] + string([]byte{byte(char)}) + sample[at+1:]
			if id, fits := Pack(name); fits != isUUID.MatchString(name) || (fits && id.String() != name) {
				t.Fatalf("Pack(%q) = %q, %v", name, id, fits)
			}
		}
	}
}

func TestOnlyCanonicalDecimalsArePackedAsTheirNumbers(t *testing.T) {
	check := func(name string) {
		number, isNumber := new(big.Int).SetString(name, 10)
		want, wantFits := PackedID{}, isNumber && number.String() == name && number.Sign() != 0 && number.BitLen() <= 64
		if wantFits {
			want = PackUint(new(big.Int).Abs(number).Uint64())
			if number.Sign() < 0 {
				want.Second = negative
			}
		}
		if id, fits := Pack(name); fits != wantFits || (fits && (id != want || id.String() != name)) {
			t.Fatalf("Pack(%q) = %v, %v; want %v, %v", name, id, fits, want, wantFits)
		}
	}
	for _, sample := range []string{"18446744073709551615", "-9223372036854775808", strings.Repeat("9", 22)} {
		for length := range len(sample) + 1 {
			check(sample[:length])
			for at := range length {
				for char := range 256 {
					check(sample[:at] + string([]byte{byte(char)}) + sample[at+1:length])
				}
			}
		}
	}
}
