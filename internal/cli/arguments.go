package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

var negativeInteger = regexp.MustCompile(`^-[0-9]+$`)

func parse(parser *kong.Kong, args []string) (*kong.Context, error) {
	prepared, err := prepareArguments(parser.Model, args)
	if err != nil {
		return nil, err
	}
	return parser.Parse(prepared)
}

// prepareArguments does two things that kong cannot. It refuses an empty flag,
// usually an unset variable, for which the default would answer another
// question. And it moves operands behind "--", so that -100123 is an ID.
func prepareArguments(app *kong.Application, args []string) ([]string, error) {
	command := commandOf(app, args)
	if command == nil {
		return args, nil
	}
	prepared, operands := []string{args[0]}, []string{}
	for i := 1; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			operands = append(operands, args[i+1:]...)
			break
		}
		if !strings.HasPrefix(arg, "-") || arg == "-" || negativeInteger.MatchString(arg) {
			operands = append(operands, arg)
			continue
		}
		prepared = append(prepared, arg)
		name, value, joined := strings.Cut(arg, "=")
		if !takesValue(command, name) {
			continue
		}
		if !joined && i+1 < len(args) {
			i++
			value = args[i]
			prepared = append(prepared, value)
		}
		if value == "" {
			return nil, fmt.Errorf("%s is empty; give it a value or leave it out", name)
		}
	}
	return slices.Concat(prepared, []string{"--"}, operands), nil
}

func commandOf(app *kong.Application, args []string) *kong.Command {
	for _, command := range app.Children {
		if len(args) > 0 && command.Name == args[0] {
			return command
		}
	}
	return nil
}

func takesValue(command *kong.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag *kong.Flag) bool { return "--"+flag.Name == name && !flag.IsBool() })
}
