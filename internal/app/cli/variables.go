package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

const variablePrefix = "ROLLCALL_"

// variableOf returns the name of a flag's environment variable, such as ROLLCALL_KEEP_DAYS for keep-days.
func variableOf(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readVariables lets the environment set every flag of serve, and the flags that say how to reach a server.
// No other flag has a variable, since one that was left behind would change a question or its data unseen.
func readVariables(parser *kong.Kong) error {
	for _, command := range parser.Model.Children {
		for _, flag := range command.Flags {
			if command.Name == "serve" || flag.Name == "server" || flag.Name == "token" {
				flag.Envs = []string{variableOf(flag.Name)}
				flag.Tag.Envs = flag.Envs
			}
		}
	}
	return nil
}

// unsetEmptyVariables keeps kong from parsing an empty variable as a flag's value, and returns their names.
func unsetEmptyVariables() (names []string) {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if value == "" && strings.HasPrefix(name, variablePrefix) {
			_ = os.Unsetenv(name) // fails only for a name that cannot be set
			names = append(names, name)
		}
	}
	return names
}

// refuseEmptyVariables fails if a flag tagged "nonempty" would get its default because its variable is empty.
func refuseEmptyVariables(parsed *kong.Context, empty []string) error {
	given := givenFlags(parsed)
	for _, flag := range parsed.Flags() {
		name := variableOf(flag.Name)
		if flag.Tag.Has("nonempty") && !slices.Contains(given, flag) && slices.Contains(empty, name) {
			return fmt.Errorf("%s is set but empty; give it a value or unset it", name)
		}
	}
	return nil
}

// removedVariables lists, for each command, the flags whose variables release 9ae9297 read and this one does not.
// It describes that release, so a new command or flag needs no entry. None of these variables is one of serve's.
var removedVariables = map[string]string{
	"mark":       "json csv event at sync partial",
	"count":      "json csv last from to period event max-age",
	"counts":     "json csv last from to period max-age",
	"watch":      "json csv last event",
	"list":       "json csv last from to period event limit cursor",
	"seen":       "json csv last from to period event",
	"series":     "json csv last from to period event step rolling",
	"retention":  "json csv last from to period event step cohort return-event returns",
	"activity":   "json csv last from to period event step",
	"frequency":  "json csv last from to period event step",
	"lifecycle":  "json csv last from to period event step",
	"segment":    "json csv all any none event count with-last-seen limit cursor",
	"events":     "json csv days",
	"forget":     "json csv",
	"drop-event": "json csv",
	"settings":   "json csv",
	"reclaim":    "json csv",
	"export":     "json csv last from to period event step limit",
	"backup":     "json csv",
	"restore":    "json csv",
	"import": "json csv id-column time-column clock-column event event-column time-format time-zone encoding " +
		"skip-bad-rows exact-ids wait",
}

// refuseRemovedVariables stops a script that relies on a removed variable.
// Ignoring the variable would quietly answer another question.
func refuseRemovedVariables(command *kong.Command) error {
	for flag := range strings.FieldsSeq(removedVariables[command.Name]) {
		name := variableOf(flag)
		if os.Getenv(name) == "" {
			continue
		}
		if flagOf(command, "--"+flag) == nil {
			return fmt.Errorf("%s is set, but %s has no --%s; unset it", name, command.Name, flag)
		}
		return fmt.Errorf("%s is set, but %s does not read it; unset it, and use --%s", name, command.Name, flag)
	}
	return nil
}
