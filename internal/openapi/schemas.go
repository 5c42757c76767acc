package openapi

import (
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3gen"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/rest"
)

// Upload is a file in a multipart form.
type Upload []byte

// schemas derives schemas from Go types, and collects those of named structs.
type schemas struct {
	named openapi3.Schemas
	types map[string]reflect.Type
}

// of returns a type's schema. A reply always has the fields that are not omitted when empty; a body may leave out any.
func (s schemas) of(t reflect.Type, reply bool) (*openapi3.SchemaRef, error) {
	structs := map[*openapi3.Schema]reflect.Type{}
	generator := openapi3gen.NewGenerator(openapi3gen.ThrowErrorOnCycle(), openapi3gen.SchemaCustomizer(
		func(name string, t reflect.Type, tag reflect.StructTag, schema *openapi3.Schema) error {
			switch t.Kind() {
			case reflect.Slice, reflect.Map:
				schema.Nullable = !reply || name != "_root" && !omitted(tag)
			case reflect.Array: // which the generator leaves open
				items, err := s.of(t.Elem(), reply)
				if err != nil {
					return err
				}
				*schema = *openapi3.NewArraySchema().WithMinItems(int64(t.Len())).WithMaxItems(int64(t.Len()))
				schema.Items = items
			case reflect.Struct:
				if schema.Format == "" { // not a time
					schema.Type, structs[schema] = &openapi3.Types{openapi3.TypeObject}, t
				}
				if reply {
					schema.Required = alwaysSent(t, schema.Properties)
				}
			}
			return s.amend(t, schema)
		}))
	ref, err := generator.NewSchemaRefForValue(reflect.New(t).Interface(), nil)
	if err != nil {
		return nil, fmt.Errorf("derive the schema of %s: %w", t, err)
	}
	return s.hoist(ref, structs, reply)
}

func omitted(tag reflect.StructTag) bool { return strings.Contains(tag.Get("json"), ",omit") }

func alwaysSent(t reflect.Type, properties openapi3.Schemas) (names []string) {
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); properties[name] != nil && !omitted(field.Tag) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// hoist replaces each named struct within a schema by a reference to it.
func (s schemas) hoist(ref *openapi3.SchemaRef, structs map[*openapi3.Schema]reflect.Type, reply bool) (_ *openapi3.SchemaRef, err error) {
	if ref == nil || ref.Ref != "" {
		return ref, nil
	}
	schema := ref.Value
	for name, property := range schema.Properties {
		if schema.Properties[name], err = s.hoist(property, structs, reply); err != nil {
			return nil, err
		}
	}
	for _, inner := range []**openapi3.SchemaRef{&schema.Items, &schema.AdditionalProperties.Schema} {
		if *inner, err = s.hoist(*inner, structs, reply); err != nil {
			return nil, err
		}
	}
	t := structs[schema]
	if t == nil || t.Name() == "" {
		return ref, nil
	}
	name, nullable := schemaName(t), schema.Nullable
	if other := s.types[name]; other != nil && other != t {
		return nil, fmt.Errorf("both %s and %s would have the schema %s; rename one", other, t, name)
	}
	if schema.Nullable = false; s.named[name] == nil || !reply { // a type that goes both ways requires nothing
		s.named[name], s.types[name] = ref, t
	}
	if ref = openapi3.NewSchemaRef("#/components/schemas/"+name, schema); nullable {
		return orNull(ref), nil
	}
	return ref, nil
}

// schemaName is a type's own name, after that of its package unless it is one of the API's.
func schemaName(t reflect.Type) string {
	name, _, _ := strings.Cut(t.Name(), "[")
	if pkg := path.Base(t.PkgPath()); pkg != "rest" && pkg != "api" {
		name = pkg + name
	}
	return title(name)
}

func title(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

func orNull(ref *openapi3.SchemaRef) *openapi3.SchemaRef {
	if ref.Ref != "" {
		return (&openapi3.Schema{Nullable: true, AllOf: openapi3.SchemaRefs{ref}}).NewRef()
	}
	return ref.Value.WithNullable().NewRef()
}

// amend corrects the schemas of the types that read or write their own JSON.
func (s schemas) amend(t reflect.Type, schema *openapi3.Schema) (err error) {
	either := func(choices ...*openapi3.Schema) {
		nullable := schema.Nullable
		*schema = *openapi3.NewAnyOfSchema(choices...)
		schema.Nullable = nullable
	}
	tuple := func(meaning string) {
		*schema = *openapi3.NewArraySchema().WithItems(openapi3.NewSchema().WithNullable())
		schema.Description = meaning
	}
	switch t {
	case reflect.TypeFor[rest.JobID](), reflect.TypeFor[rest.TaskKey](), reflect.TypeFor[json.Number]():
		either(openapi3.NewIntegerSchema(), openapi3.NewStringSchema())
	case reflect.TypeFor[domain.SiteNames]():
		either(openapi3.NewArraySchema().WithItems(openapi3.NewStringSchema()), openapi3.NewStringSchema().WithEnum("all"))
	case reflect.TypeFor[poolfile.Host]():
		either(openapi3.NewStringSchema(), new(*schema))
	case reflect.TypeFor[rest.SiteGPUs]():
		tuple("`[site, [[gpu, counts, total, free], …]]`")
	case reflect.TypeFor[rest.KubernetesStatus]():
		tuple("`[clusters, those of no managed job, unfinished jobs, context]`")
	case reflect.TypeFor[Upload]():
		*schema = *bytesSchema()
	case reflect.TypeFor[rest.WorkspaceBody]():
		schema.Properties["config"], err = s.of(reflect.TypeFor[rest.Workspace](), false)
	case reflect.TypeFor[rest.ServerConfigBody]():
		schema.Properties["config"], err = s.of(reflect.TypeFor[rest.ServerConfig](), false)
	case reflect.TypeFor[rest.VolumeBody]():
		schema.Properties["config"], err = s.of(reflect.TypeFor[rest.VolumeConfig](), false)
	}
	return err
}

func bytesSchema() *openapi3.Schema { return openapi3.NewStringSchema().WithFormat("binary") }
