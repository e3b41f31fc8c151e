package live

import "github.com/rollcall/rollcall/internal/ident"

// name is an ID that is not small. UUIDs and integers lie in it whole, so a look-up follows no pointer.
type name struct {
	packed ident.Packed
	text   string // of any other
}

func nameOf(id string) name {
	if packed, fits := ident.Pack(id); fits {
		return name{packed: packed}
	}
	return name{text: id}
}

func (n name) String() string {
	if n.text != "" {
		return n.text
	}
	return n.packed.String()
}

func mapped[From, To any](all []From, convert func(From) To) []To {
	converted := make([]To, len(all))
	for i, one := range all {
		converted[i] = convert(one)
	}
	return converted
}
