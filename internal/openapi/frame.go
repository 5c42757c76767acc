package openapi

import (
	_ "embed" // for the introduction

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/version"
)

//go:embed introduction.md
var introduction string

// frame returns a description with all that the routes share, and no route.
func frame(problem *openapi3.SchemaRef) *openapi3.T {
	failure := func(meaning string) *openapi3.ResponseRef {
		return &openapi3.ResponseRef{Value: openapi3.NewResponse().WithDescription(meaning).WithJSONSchemaRef(problem)}
	}
	sent := func(name, meaning string, schema *openapi3.Schema) *openapi3.ParameterRef {
		return &openapi3.ParameterRef{Value: openapi3.NewHeaderParameter(name).WithDescription(meaning).WithSchema(schema)}
	}
	received := func(meaning string, schema *openapi3.Schema) *openapi3.HeaderRef {
		return &openapi3.HeaderRef{Value: &openapi3.Header{Parameter: openapi3.Parameter{Description: meaning, Schema: schema.NewRef()}}}
	}
	return &openapi3.T{
		OpenAPI:  "3.0.3",
		Info:     &openapi3.Info{Title: "Aloft", Version: version.Version, Description: introduction},
		Servers:  openapi3.Servers{{URL: "/"}},
		Paths:    openapi3.NewPaths(),
		Security: openapi3.SecurityRequirements{{"token": {}}, {"password": {}}, {"session": {}}},
		Components: &openapi3.Components{
			SecuritySchemes: openapi3.SecuritySchemes{
				"token":    {Value: &openapi3.SecurityScheme{Type: "http", Scheme: "bearer", Description: "From `aloft api token` or `aloft tokens create`."}},
				"password": {Value: &openapi3.SecurityScheme{Type: "http", Scheme: "basic", Description: "Unless the server's settings turn passwords off."}},
				"session":  {Value: &openapi3.SecurityScheme{Type: "apiKey", In: "header", Name: rest.HeaderSessionKey, Description: "From `POST /dashboard/session`. It needs the cookie that came with it."}},
			},
			Parameters: openapi3.ParametersMap{
				rest.HeaderPrefer:         sent(rest.HeaderPrefer, "Waits, and answers with the plain result.", openapi3.NewStringSchema().WithEnum(rest.PreferWait)),
				rest.HeaderIdempotencyKey: sent(rest.HeaderIdempotencyKey, "Becomes the request's id, so that a call sent twice acts once.", openapi3.NewUUIDSchema()),
				rest.HeaderWorkspace:      sent(rest.HeaderWorkspace, "The call's workspace, unless its task or body names one.", openapi3.NewStringSchema().WithDefault("default")),
			},
			Headers: openapi3.Headers{
				rest.HeaderRequestID: received("The request's id, for `/api/get` and `/api/stream`. A read with `Prefer: wait` has none.", openapi3.NewStringSchema()),
				rest.HeaderOffset:    received("The position in the log of the reply's first byte.", openapi3.NewInt64Schema()),
			},
			Responses: openapi3.ResponseBodies{
				"Unauthorized": failure("The call has no valid credential."),
				"Forbidden":    failure("The caller's role, or the object's owner or workspace, does not allow it."),
				"Error":        failure("The cause and the next step. Only a 503 is worth sending again."),
			},
		},
	}
}
