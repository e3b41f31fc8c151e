package cli

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/api"
)

// queryCommands returns the commands that the route table names.
func queryCommands() []command {
	seen := api.Routes[slices.IndexFunc(api.Routes, func(r api.Route) bool { return r.Command.Name == "seen" })]
	// These make more than one request, so each has code of its own.
	special := map[string]any{
		"watch":   &watchCommand{Filters: flagsFor(api.WithFilters(nil))},
		"list":    &listCommand{Scope: flagsFor(api.WithFilters(api.EventWindowAnd(api.ConnectedParam)))},
		"seen":    &seenCommand{Scope: flagsFor(seen.Params)},
		"segment": &segmentCommand{Filters: flagsFor(api.WithFilters(nil))},
	}
	var commands []command
	for _, route := range api.Routes {
		if route.Command.Name == "" {
			continue
		}
		grammar, isSpecial := special[route.Command.Name]
		if !isSpecial {
			grammar = newQueryCommand(&route)
		}
		commands = append(commands, command{route.Command.Name, grammar, route.Command.Help})
	}
	return commands
}

// queryCommand asks one query of the route table, and prints the answer.
type queryCommand struct {
	Users  any         `embed:""` // a *userArguments if the route takes users, or else nil
	Params paramFlags  `embed:""`
	Client client      `embed:""`
	Format formatFlags `embed:""`

	route *api.Route
}

type userArguments struct {
	IDs []string `arg:"" name:"id" help:"The users. ${hyphen_hint}"`
}

func newQueryCommand(route *api.Route) *queryCommand {
	command := &queryCommand{Params: flagsFor(route.Params), route: route}
	if route.TakesUsers {
		command.Users = &userArguments{}
	}
	return command
}

func (q *queryCommand) Run(ctx context.Context, term console) error {
	params := q.Params.given()
	for _, param := range q.route.Params {
		if param.CheckArgument == nil {
			continue
		}
		if err := param.CheckArgument(params.Get(param.Name)); err != nil {
			return err
		}
	}
	edges := q.Client.newEdgeCheck(ctx, term, params)
	answer, err := q.route.Query.Fetch(q.route.WithDefaults(maps.Clone(params)), func(result any) error {
		if users, given := q.Users.(*userArguments); given {
			return q.Client.post(ctx, q.route.Path, params, users.request(), result)
		}
		return q.Client.call(ctx, q.route.Method, q.route.Path, params, nil, result)
	})
	if err != nil {
		return err
	}
	term.warn(answer.Coverage.Warnings)
	edges.answer(params, answer.Coverage)
	return q.Format.printResult(term, answer.Result, answer.Printout)
}

func (u *userArguments) request() usersRequest { return usersRequest{IDs: u.IDs} }

// usersRequest is the body of a query that takes users.
type usersRequest struct {
	IDs []string `json:"ids"`
}

// paramFlags is the flags and arguments for some parameters of a route. The server judges their values.
type paramFlags struct {
	// Values points to a struct with a field for each parameter, since kong finds flags only in structs.
	Values any `embed:""`

	params []api.Param
}

func flagsFor(params []api.Param) paramFlags {
	fields := make([]reflect.StructField, len(params))
	for i, param := range params {
		fields[i] = reflect.StructField{Name: "Param" + strconv.Itoa(i), Type: flagType(param), Tag: flagTag(param)}
	}
	return paramFlags{Values: reflect.New(reflect.StructOf(fields)).Interface(), params: params}
}

func flagType(param api.Param) reflect.Type {
	switch {
	case param.Schema.Type == "boolean" || param.Switch != "":
		return reflect.TypeFor[bool]()
	case param.Schema.Type == "array":
		return reflect.TypeFor[[]string]()
	}
	return reflect.TypeFor[string]()
}

func flagTag(param api.Param) reflect.StructTag {
	tag := fmt.Sprintf("name:%q help:%q", param.Flag(), param.Help)
	switch {
	case param.Argument != "":
		tag += ` arg:""`
	case param.IfMissing != "":
		tag += ` required:""`
	case param.Schema.Type == "array": // kong would drop an empty last item, which is usually an unset variable
		tag += ` sep:"none"`
	}
	switch {
	case param.Placeholder != "":
		tag += fmt.Sprintf(" placeholder:%q", param.Placeholder)
	case param.Default != "":
		tag += fmt.Sprintf(" default:%q", param.Default)
	}
	return reflect.StructTag(tag)
}

// given returns the parameters that the command line has set.
func (f paramFlags) given() api.Params {
	params := api.Params{}
	values := reflect.ValueOf(f.Values).Elem()
	for i, param := range f.params {
		switch value := values.Field(i).Interface().(type) {
		case string:
			params.Set(param.Name, value)
		case []string:
			if len(value) > 0 {
				params[param.Name] = []string{strings.Join(value, ",")} // even if empty, for the server to refuse
			}
		case bool:
			if value && param.Switch != "" {
				params.Set(param.Name, param.Schema.Enum[0])
			} else if value {
				params.Set(param.Name, "true")
			}
		}
	}
	return params
}
