package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	jsonMedia = "application/json"
	// RoleExtension holds the least role that may call an operation.
	RoleExtension = "x-aloft-role"
)

// Route is an entry of the route table.
type Route struct {
	// Path is as Echo takes it, with :name and *.
	Method, Path string
	// Role is the least that may call. Empty lets in anyone.
	Role domain.Role
	// Group is the heading that it is listed under.
	Group string
	Operation
}

// Describe returns the description of the routes, as JSON.
func Describe(routes []Route) ([]byte, error) {
	s := schemas{named: openapi3.Schemas{}, types: map[string]reflect.Type{}}
	problem, err := s.of(reflect.TypeFor[rest.Problem](), true)
	if err != nil {
		return nil, err
	}
	doc := frame(problem)
	doc.Components.Schemas = s.named
	for _, r := range routes {
		operation, err := r.describe(s)
		if err != nil {
			return nil, fmt.Errorf("describe %s %s: %w", r.Method, r.Path, err)
		}
		if doc.Tags.Get(r.Group) == nil {
			doc.Tags = append(doc.Tags, &openapi3.Tag{Name: r.Group})
		}
		doc.AddOperation(Template(r.Path), r.Method, operation)
	}
	return json.MarshalIndent(doc, "", "  ")
}

var pathParameter = regexp.MustCompile(`/(:[^/]+|\*$)`)

func parameterName(match string) string { return cmp.Or(strings.TrimLeft(match, "/:*"), "rest") }

// Template spells one of Echo's paths as OpenAPI does.
func Template(path string) string {
	return pathParameter.ReplaceAllStringFunc(path, func(match string) string { return "/{" + parameterName(match) + "}" })
}

func (r Route) describe(s schemas) (o *openapi3.Operation, err error) {
	o = &openapi3.Operation{
		OperationID: strings.ToLower(r.Method) + strings.NewReplacer("/", ".", ":", "", "*", "rest").Replace(r.Path),
		Summary:     r.summary, Description: r.note, Tags: []string{r.Group}, Responses: openapi3.NewResponsesWithCapacity(0),
	}
	o.Responses.Set("default", &openapi3.ResponseRef{Ref: "#/components/responses/Error"})
	if r.Role == "" {
		o.Security = openapi3.NewSecurityRequirements()
	} else {
		o.Description = strings.TrimSpace(fmt.Sprintf("%s\n\nNeeds the role `%s`.", r.note, r.Role))
		o.Extensions = map[string]any{RoleExtension: r.Role}
		o.Responses.Set("401", &openapi3.ResponseRef{Ref: "#/components/responses/Unauthorized"})
		o.Responses.Set("403", &openapi3.ResponseRef{Ref: "#/components/responses/Forbidden"})
	}
	r.addParameters(o)
	if o.RequestBody, err = r.requestBody(s); err != nil {
		return nil, err
	}
	status, reply, err := r.reply(s)
	o.AddResponse(status, reply)
	return o, err
}

func (r Route) addParameters(o *openapi3.Operation) {
	for _, match := range pathParameter.FindAllString(r.Path, -1) {
		o.AddParameter(openapi3.NewPathParameter(parameterName(match)).WithSchema(openapi3.NewStringSchema()))
	}
	for _, p := range r.parameters {
		o.AddParameter(p)
	}
	var headers []string
	if r.manner == byRequest {
		headers = append(headers, rest.HeaderPrefer, rest.HeaderIdempotencyKey)
	}
	if r.inWorkspace {
		headers = append(headers, rest.HeaderWorkspace)
	}
	for _, name := range headers {
		o.Parameters = append(o.Parameters, &openapi3.ParameterRef{Ref: "#/components/parameters/" + name})
	}
}

func (r Route) requestBody(s schemas) (_ *openapi3.RequestBodyRef, err error) {
	schema := bytesSchema().NewRef()
	if r.body != reflect.TypeFor[None]() {
		if schema, err = s.of(r.body, false); err != nil {
			return nil, err
		}
	} else if r.bodyMedia == "" {
		return nil, nil
	}
	return &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithSchemaRef(schema, []string{cmp.Or(r.bodyMedia, jsonMedia)})}, nil
}

func (r Route) reply(s schemas) (status int, reply *openapi3.Response, err error) {
	reply = openapi3.NewResponse()
	content := func(media string, schema *openapi3.Schema) *openapi3.Response {
		return reply.WithContent(openapi3.NewContentWithSchema(schema, []string{media}))
	}
	switch r.manner {
	case bySocket:
		return http.StatusSwitchingProtocols, reply.WithDescription("A WebSocket of binary messages. A refusal may come as its close, with the reason."), nil
	case unknown:
		return http.StatusOK, reply.WithDescription("Whatever the route answers."), nil
	case asFile:
		return http.StatusOK, content(r.resultMedia, bytesSchema()).WithDescription("The file."), nil
	case byStream:
		reply.Headers = headerRef(rest.HeaderOffset)
		return http.StatusOK, content("text/plain", openapi3.NewStringSchema()).
			WithDescription("The log. Followed, it ends cleanly only when it is whole; if it breaks, go on with `offset`."), nil
	}
	result := openapi3.NewObjectSchema().WithNullable().WithEnum(nil).NewRef()
	if r.result != reflect.TypeFor[None]() {
		if result, err = s.of(r.result, true); err != nil {
			return 0, nil, err
		}
	}
	if r.manner == atOnce {
		return http.StatusOK, reply.WithJSONSchemaRef(result).WithDescription("The result, at once."), nil
	}
	reply.Headers = headerRef(rest.HeaderRequestID)
	return http.StatusOK, reply.WithJSONSchemaRef(orNull(result)).
		WithDescription("With `Prefer: wait`, the result. Without it, `null` and the request's id in a header."), nil
}

func headerRef(name string) openapi3.Headers {
	return openapi3.Headers{name: {Ref: "#/components/headers/" + name}}
}
