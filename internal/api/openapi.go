package api

import (
	"cmp"
	_ "embed"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
)

//go:embed openapi.yaml
var handWritten []byte

// openAPIDocument has a field of a precise type only where the queries add to it.
type openAPIDocument struct {
	OpenAPI    string                    `yaml:"openapi"`
	Info       any                       `yaml:"info"`
	Servers    any                       `yaml:"servers"`
	Security   any                       `yaml:"security"`
	Tags       any                       `yaml:"tags"`
	Paths      map[string]map[string]any `yaml:"paths"` // by path and method
	Components struct {
		SecuritySchemes any            `yaml:"securitySchemes"`
		Parameters      map[string]any `yaml:"parameters"`
		Responses       any            `yaml:"responses"`
		Schemas         map[string]any `yaml:"schemas"`
	} `yaml:"components"`
}

// OpenAPI returns the OpenAPI document in YAML. It is openapi.yaml, which has the special routes,
// with an entry for each query of [Routes] and the schemas of their results.
func OpenAPI() ([]byte, error) {
	var document openAPIDocument
	if err := yaml.UnmarshalWithOptions(handWritten, &document, yaml.UseOrderedMap(), yaml.Strict()); err != nil {
		return nil, fmt.Errorf("openapi.yaml: %w", err)
	}
	for _, param := range slices.Concat(componentParams, filterParams) {
		document.Components.Parameters[param.component] = param.entry()
	}
	schemas := schemaWriter{components: document.Components.Schemas, types: map[string]reflect.Type{}}
	for _, route := range Routes {
		if route.Query == nil {
			continue
		}
		result, err := schemas.resultOf(&route)
		if err != nil {
			return nil, fmt.Errorf("the route %s: %w", route.ID, err)
		}
		if document.Paths[route.Path] == nil {
			document.Paths[route.Path] = map[string]any{}
		}
		document.Paths[route.Path][strings.ToLower(route.Method)] = route.entry(result)
	}
	for _, route := range Routes {
		if !route.AlsoTakesGET() {
			continue
		}
		get, err := entryForGET(document.Paths[route.Path]["post"])
		if err != nil {
			return nil, fmt.Errorf("the route %s: %w", route.ID, err)
		}
		document.Paths[route.Path]["get"] = get
	}
	return yaml.MarshalWithOptions(document, yaml.IndentSequence(true), yaml.UseLiteralStyleIfMultiline(true))
}

// entryForGET returns the entry of a POST, which may be hand-written, with its body turned into a parameter.
func entryForGET(post any) (any, error) {
	var entry struct {
		OperationID string     `yaml:"operationId"`
		Summary     string     `yaml:"summary"`
		Description string     `yaml:"description"`
		Parameters  []any      `yaml:"parameters"`
		RequestBody *bodyEntry `yaml:"requestBody,omitempty"`
		Responses   any        `yaml:"responses"`
	}
	text, err := yaml.Marshal(post)
	if err != nil {
		return nil, err
	}
	if err := yaml.UnmarshalWithOptions(text, &entry, yaml.UseOrderedMap()); err != nil {
		return nil, err
	}
	entry.OperationID += "ByGet"
	entry.Description = "The same as the POST, for a page whose app refuses that."
	entry.Parameters = append(entry.Parameters,
		paramEntry{Name: BodyParam, In: "query", Required: true, Content: entry.RequestBody.Content})
	entry.RequestBody = nil
	return entry, nil
}

// routeEntry is what OpenAPI calls an operation.
type routeEntry struct {
	OperationID string               `yaml:"operationId"`
	Summary     string               `yaml:"summary,omitempty"`
	Description string               `yaml:"description,omitempty"`
	Parameters  []paramEntry         `yaml:"parameters,omitempty"`
	RequestBody *bodyEntry           `yaml:"requestBody,omitempty"`
	Responses   map[string]bodyEntry `yaml:"responses"`
}

// bodyEntry is a request's body, or a response.
type bodyEntry struct {
	Ref         string                       `yaml:"$ref,omitempty"`
	Description string                       `yaml:"description,omitempty"`
	Required    bool                         `yaml:"required,omitempty"`
	Content     map[string]map[string]Schema `yaml:"content,omitempty"`
}

func jsonContent(schema Schema) map[string]map[string]Schema {
	return map[string]map[string]Schema{"application/json": {"schema": schema}}
}

func (r *Route) entry(result Schema) routeEntry {
	refused := bodyEntry{Ref: "#/components/responses/Refused"}
	entry := routeEntry{
		OperationID: r.ID,
		Summary:     r.Doc.Summary,
		Description: r.Doc.Description,
		Responses: map[string]bodyEntry{
			"200": {Description: cmp.Or(r.Doc.Reply, "The answer."), Content: jsonContent(result)},
			"4XX": refused,
			"503": refused,
		},
	}
	entry.Parameters = r.referencesTo(componentParams)
	for _, param := range r.Params {
		if param.component == "" {
			entry.Parameters = append(entry.Parameters, param.entry())
		}
	}
	entry.Parameters = append(entry.Parameters, r.referencesTo(filterParams)...)
	if r.TakesUsers {
		entry.RequestBody = &bodyEntry{Required: true, Content: jsonContent(schemaNamed("Users"))}
	}
	return entry
}

// referencesTo returns an entry for each of some shared parameters that the route takes.
func (r *Route) referencesTo(shared []Param) (entries []paramEntry) {
	for _, one := range shared {
		if slices.ContainsFunc(r.Params, func(param Param) bool { return param.component == one.component }) {
			entries = append(entries, paramEntry{Ref: "#/components/parameters/" + one.component})
		}
	}
	return entries
}

type paramEntry struct {
	Ref             string       `yaml:"$ref,omitempty"`
	Name            string       `yaml:"name,omitempty"`
	In              string       `yaml:"in,omitempty"`
	Required        bool         `yaml:"required,omitempty"`
	Description     string       `yaml:"description,omitempty"`
	AllowEmptyValue bool         `yaml:"allowEmptyValue,omitempty"`
	Style           string       `yaml:"style,omitempty"`
	Explode         *bool        `yaml:"explode,omitempty"`
	Schema          *paramSchema `yaml:"schema,omitempty"`
	// Content takes the place of Schema for a parameter that holds JSON.
	Content map[string]map[string]Schema `yaml:"content,omitempty"`
}

type paramSchema struct {
	Schema  Schema `yaml:",inline"`
	Default any    `yaml:"default,omitzero"` // of the schema's type
}

func (p *Param) entry() paramEntry {
	entry := paramEntry{
		Name:            p.Name,
		In:              "query",
		Required:        p.IfMissing != "",
		Description:     p.Description,
		AllowEmptyValue: p.Name == cursorName,
		Schema:          &paramSchema{Schema: p.Schema},
	}
	switch {
	case p.Schema.Type == "array": // with commas between its items
		entry.Style = "form"
		entry.Explode = new(false)
	case p.Schema.Type == "boolean":
		entry.Schema.Default = false
	case p.Default == "":
	case p.Schema.Type == "integer":
		entry.Schema.Default, _ = strconv.Atoi(p.Default) // or else every request is refused
	default:
		entry.Schema.Schema = extensible(p.Schema)
		entry.Schema.Default = p.Default
	}
	return entry
}
