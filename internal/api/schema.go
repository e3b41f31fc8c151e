package api

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/rollcall/rollcall/aggregator"
)

// Schema is an OpenAPI 3.0 schema, as far as the queries need one. A limit of 0 is absent.
type Schema struct {
	Ref         string   `yaml:"$ref,omitempty"`
	Description string   `yaml:"description,omitempty"`
	AllOf       []Schema `yaml:"allOf,omitempty"`
	Type        string   `yaml:"type,omitempty"`
	Format      string   `yaml:"format,omitempty"`
	Nullable    bool     `yaml:"nullable,omitempty"`
	Enum        []string `yaml:"enum,omitempty,flow"`

	Minimum   int `yaml:"minimum,omitempty"`
	Maximum   int `yaml:"maximum,omitempty"`
	MinLength int `yaml:"minLength,omitempty"`
	MaxLength int `yaml:"maxLength,omitempty"`
	MinItems  int `yaml:"minItems,omitempty"`
	MaxItems  int `yaml:"maxItems,omitempty"`

	Items                *Schema       `yaml:"items,omitempty"`
	Required             []string      `yaml:"required,omitempty,flow"`
	Properties           yaml.MapSlice `yaml:"properties,omitempty"`
	AdditionalProperties *Schema       `yaml:"additionalProperties,omitempty"`
}

// schemaNamed refers to a schema among the document's components.
func schemaNamed(name string) Schema { return Schema{Ref: "#/components/schemas/" + name} }

// oneOf is the schema of a string that has one of these values.
func oneOf(values ...string) Schema { return Schema{Type: "string", Enum: values} }

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	coverageType = reflect.TypeFor[aggregator.Coverage]()
	warningsType = reflect.TypeFor[[]aggregator.Warning]()
)

// jsonField is a field of a struct as JSON has it.
type jsonField struct {
	name       string
	goType     reflect.Type
	index      []int
	isOptional bool
	isCoverage bool // it is a field of an embedded Coverage
}

// jsonFields returns a struct's fields in order, with those of an embedded struct in its place.
func jsonFields(structType reflect.Type) []jsonField {
	var fields []jsonField
	for _, field := range reflect.VisibleFields(structType) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || !field.IsExported() || name == "-" {
			continue
		}
		fields = append(fields, jsonField{
			name:       cmp.Or(name, field.Name),
			goType:     field.Type,
			index:      field.Index,
			isOptional: strings.Contains(options, "omit"),
			isCoverage: structType.Field(field.Index[0]).Type == coverageType,
		})
	}
	return fields
}

// schemaWriter derives the schemas of results from their Go types.
type schemaWriter struct {
	// components are the document's named schemas, and types the Go type of each that is derived.
	components map[string]any
	types      map[string]reflect.Type

	// additions is what is left of the Doc.Result of the query at hand.
	additions map[string]Schema
}

// resultOf returns the schema of a query's result.
func (w *schemaWriter) resultOf(route *Route) (Schema, error) {
	resultType := route.Query.resultType()
	if resultType.Kind() != reflect.Struct {
		return Schema{}, fmt.Errorf("its result is a %v; use a struct, which can gain fields later", resultType)
	}
	w.additions = maps.Clone(route.Doc.Result)
	schema, err := w.schemaOf(resultType)
	if err == nil && len(w.additions) > 0 {
		err = fmt.Errorf("its Doc.Result has %q, which its result lacks", slices.Sorted(maps.Keys(w.additions)))
	}
	return schema, err
}

func (w *schemaWriter) schemaOf(goType reflect.Type) (Schema, error) {
	switch goType {
	case timeType:
		return schemaNamed("Time"), nil
	case warningsType:
		return schemaNamed("Warnings"), nil
	case durationType:
		return Schema{}, fmt.Errorf("a %v has no form in JSON; use a number of seconds or of steps", goType)
	}
	switch goType.Kind() {
	case reflect.Bool:
		return Schema{Type: "boolean"}, nil
	case reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint32, reflect.Uint64:
		// This is never negative. Doc.Result can give a field that may be the Type "integer".
		return schemaNamed("Number"), nil
	case reflect.Float32, reflect.Float64:
		return Schema{Type: "number"}, nil
	case reflect.String:
		return Schema{Type: "string"}, nil
	case reflect.Slice, reflect.Array:
		items, err := w.schemaOf(goType.Elem())
		return Schema{Type: "array", Items: &items}, err
	case reflect.Map:
		values, err := w.inlineSchemaOf(goType.Elem())
		return Schema{Type: "object", AdditionalProperties: &values}, err
	case reflect.Pointer:
		schema, err := w.inlineSchemaOf(goType.Elem())
		schema = extensible(schema)
		schema.Nullable = true
		return schema, err
	case reflect.Struct:
		return w.componentOf(goType)
	}
	return Schema{}, fmt.Errorf("a %v has no schema", goType)
}

// componentOf refers to a struct's schema by the name of its type, unless that name means something else.
func (w *schemaWriter) componentOf(structType reflect.Type) (Schema, error) {
	schema, err := w.inlineSchemaOf(structType)
	name := structType.Name()
	if name != "" && w.components[name] == nil {
		w.components[name] = schema
		w.types[name] = structType
	}
	if w.types[name] == structType {
		return schemaNamed(name), err
	}
	return schema, err
}

// inlineSchemaOf is schemaOf, but spells out a struct in place.
func (w *schemaWriter) inlineSchemaOf(goType reflect.Type) (Schema, error) {
	if goType.Kind() != reflect.Struct || goType == timeType {
		return w.schemaOf(goType)
	}
	object := Schema{Type: "object"}
	for _, field := range jsonFields(goType) {
		key := goType.Name() + "." + field.name
		schema, err := w.schemaOf(field.goType)
		if err != nil {
			return Schema{}, fmt.Errorf("%s: %w", key, err)
		}
		object.Properties = append(object.Properties, yaml.MapItem{Key: field.name, Value: w.withAddition(key, schema)})
		if !field.isOptional {
			object.Required = append(object.Required, field.name)
		}
	}
	return w.withAddition(goType.Name(), object), nil
}

// withAddition applies what the query's Doc.Result says of a type or a field.
func (w *schemaWriter) withAddition(key string, derived Schema) Schema {
	addition, found := w.additions[key]
	delete(w.additions, key)
	switch {
	case !found:
		return derived
	case addition.Type != "":
		return addition
	}
	derived = extensible(derived)
	derived.Description = addition.Description
	return derived
}

// extensible wraps a reference, since OpenAPI 3.0 ignores whatever stands beside one.
func extensible(schema Schema) Schema {
	if schema.Ref != "" {
		return Schema{AllOf: []Schema{schema}}
	}
	return schema
}
