package cli

import (
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"
)

// givenValues holds each flag's values as the command line spells them, in order.
type givenValues map[*kong.Flag][]string

// warnOfSurprises names the values that were dropped from the command line,
// and those that the environment added to it. Variables are expected, and so not named,
// for serve and for flags tagged "ambient", which change no question and no data.
func (c console) warnOfSurprises(command *kong.Command, given givenValues) {
	for _, flag := range command.Flags {
		if values := given[flag]; len(values) > 0 {
			last := values[len(values)-1]
			if !flag.IsCumulative() && slices.ContainsFunc(values, func(value string) bool { return !sameValue(flag, value, last) }) {
				c.report(fmt.Sprintf("warning: --%s takes one value but was given several; only the last counts: %s", flag.Name, shown(flag, last)))
			}
		} else if command.Name != "serve" && !flag.Tag.Has("ambient") {
			for _, name := range flag.Envs {
				if value := os.Getenv(name); value != "" && !sameValue(flag, value, flag.Default) {
					c.report(fmt.Sprintf("warning: %s in the environment sets --%s to %s", name, flag.Name, shown(flag, value)))
				}
			}
		}
	}
}

// sameValue sees through spelling, as in "true" and "1". The empty text is the zero value.
func sameValue(flag *kong.Flag, a, b string) bool {
	decode := func(text string) any {
		target := reflect.New(flag.Target.Type()).Elem()
		if text != "" && flag.Parse(kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: text}), target) != nil {
			return text
		}
		return target.Interface()
	}
	return a == b || reflect.DeepEqual(decode(a), decode(b))
}

func shown(flag *kong.Flag, value string) string {
	if flag.Target.Type() == reflect.TypeFor[secret]() {
		return "***"
	}
	return fmt.Sprintf("%q", value)
}
