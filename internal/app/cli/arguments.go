package cli

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
)

var negativeInteger = regexp.MustCompile(`^-[0-9]+$`)

func parse(parser *kong.Kong, args []string, term console) (*kong.Context, error) {
	emptyVariables := unsetEmptyVariables()
	// Kong passes values through JSON, which would turn such an ID or event into another. It may be a secret, and is not quoted.
	if i := slices.IndexFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		return nil, fmt.Errorf("argument %d is not UTF-8; convert it, or encode a binary ID as hex or base64", i+1)
	}
	command := commandOf(parser.Model, args)
	if command == nil {
		return parser.Parse(args)
	}
	prepared, given, err := prepareArguments(command, args)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(prepared)
	if err != nil {
		return nil, err
	}
	term.warnOfSurprises(command, given)
	return parsed, refuseEmptyVariables(command, given, emptyVariables)
}

// refuseEmptyVariables fails if a flag tagged "nonempty" would get its default because its variable is empty.
func refuseEmptyVariables(command *kong.Command, given givenValues, empty []string) error {
	for _, flag := range command.Flags {
		for _, name := range flag.Envs {
			if flag.Tag.Has("nonempty") && len(given[flag]) == 0 && slices.Contains(empty, name) {
				return fmt.Errorf("%s is set but empty; give it a value or unset it", name)
			}
		}
	}
	return nil
}

// unsetEmptyVariables keeps kong from parsing an empty variable as a flag's value, and returns their names.
func unsetEmptyVariables() (names []string) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value == "" && strings.HasPrefix(name, "ROLLCALL_") {
			_ = os.Unsetenv(name) // fails only for a name that cannot be set
			names = append(names, name)
		}
	}
	return names
}

// prepareArguments does three things that kong cannot. It refuses an empty flag,
// usually an unset variable, for which the default would answer another
// question. It moves operands behind "--", so that -100123 is an ID. And it
// keeps every value of a flag that is repeated.
func prepareArguments(command *kong.Command, args []string) ([]string, givenValues, error) {
	prepared, operands, given := []string{args[0]}, []string{}, givenValues{}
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
		flag := flagOf(command, name)
		switch {
		case flag == nil:
			continue
		case !joined && flag.IsBool():
			value = "true"
		case !joined && i+1 < len(args):
			i++
			value = args[i]
			prepared = append(prepared, value)
		}
		if value == "" && !flag.IsBool() {
			return nil, nil, fmt.Errorf("%s is empty; give it a value or leave it out", name)
		}
		given[flag] = append(given[flag], value)
	}
	return slices.Concat(prepared, []string{"--"}, operands), given, nil
}

func commandOf(app *kong.Application, args []string) *kong.Command {
	for _, command := range app.Children {
		if len(args) > 0 && command.Name == args[0] {
			return command
		}
	}
	return nil
}

func flagOf(command *kong.Command, name string) *kong.Flag {
	for _, flag := range command.Flags {
		if "--"+flag.Name == name {
			return flag
		}
	}
	return nil
}
