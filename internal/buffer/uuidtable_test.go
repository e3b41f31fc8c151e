package buffer

import (
	"fmt"
	"regexp"
	"testing"
)

func TestOnlyLowerCaseUUIDsArePackedAndNoTwoAlike(t *testing.T) {
	const sample = "7d444840-9dc0-11d1-b245-5ffdce74fad2"
	isUUID := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	owners := map[packedUUID]string{}
	for at := range len(sample) {
		for char := range 256 {
			name := sample[:at] + string([]byte{byte(char)}) + sample[at+1:]
			id, packed := packUUID(name)
			if owner, taken := owners[id]; packed != isUUID.MatchString(name) || (packed && taken && owner != name) {
				t.Fatalf("%q: packed = %v, as %q was", name, packed, owner)
			}
			if packed {
				owners[id] = name
			}
		}
	}
}

func TestTheFilterKnowsExactlyItsUUIDs(t *testing.T) {
	for _, pattern := range []string{"00000000-0000-0000-0000-%012x", "%08x-0000-4000-8000-000000000000", "10000000-0000-4000-8000-%012X"} {
		left := budget(4 << 20)
		f := &filter{budget: &left}
		for i := 0; i < 20_000; i += 2 {
			f.addName(fmt.Sprintf(pattern, i))
		}
		for i := range 20_000 {
			if name := fmt.Sprintf(pattern, i); f.hasName(name) != (i%2 == 0) {
				t.Fatalf("wrong about %s", name)
			}
		}
	}
}
