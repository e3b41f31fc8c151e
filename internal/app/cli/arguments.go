package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
)

// parse reads a command line and the environment. Every error is one of usage.
func parse(parser *kong.Kong, args []string) (*kong.Context, error) {
	emptyVariables := unsetEmptyVariables()
	for i, arg := range args {
		// Kong passes values through JSON, which would turn such an ID or event into another.
		// The argument may be a secret, so it is not quoted.
		if !utf8.ValidString(arg) {
			return nil, fmt.Errorf("argument %d is not UTF-8; convert it, or encode a binary ID as hex or base64", i+1)
		}
	}
	command := commandOf(parser.Model, args)
	if command == nil {
		return parser.Parse(args)
	}
	prepared, err := prepareArguments(command, args)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(prepared)
	if err != nil {
		return nil, err
	}
	return parsed, refuseEmptyVariables(parsed, emptyVariables)
}

// usageChecks is the root of kong's grammar. It has no flags, only a hook.
type usageChecks struct{}

// BeforeApply runs after kong has answered --help, and before it looks for missing flags.
func (usageChecks) BeforeApply(parsed *kong.Context) error {
	command := parsed.Selected()
	if command == nil {
		return nil
	}
	if err := refuseRemovedVariables(command); err != nil {
		return err
	}
	given := givenFlags(parsed)
	for i, flag := range given {
		if !flag.IsCumulative() && slices.Contains(given[:i], flag) {
			return fmt.Errorf("--%s is given more than once, but takes one value; give it once", flag.Name)
		}
	}
	return nil
}

// givenFlags returns the flags of the command line, each as often as it is there.
func givenFlags(parsed *kong.Context) []*kong.Flag {
	var flags []*kong.Flag
	for _, element := range parsed.Path {
		if element.Flag != nil {
			flags = append(flags, element.Flag)
		}
	}
	return flags
}

var negativeInteger = regexp.MustCompile(`^-[0-9]+$`)

// prepareArguments does two things that kong cannot. It moves operands behind "--", so that -100123 is an ID.
// And it refuses an empty flag, usually an unset shell variable, for which the default would answer another question.
func prepareArguments(command *kong.Command, args []string) ([]string, error) {
	prepared := []string{args[0]}
	var operands []string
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
		if flag == nil || flag.IsBool() {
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

func flagOf(command *kong.Command, name string) *kong.Flag {
	for _, flag := range command.Flags {
		if "--"+flag.Name == name {
			return flag
		}
	}
	return nil
}
