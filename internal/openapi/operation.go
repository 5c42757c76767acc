// Package openapi writes the OpenAPI 3 description of the REST API. Package api gives it the
// route table, with an [Operation] for each route; the schemas are derived from the Go types.
package openapi

import (
	"reflect"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// None stands for no body, or for the result null.
type None struct{}

// manner is how a route answers.
type manner int

const (
	atOnce manner = iota
	byRequest
	byStream
	bySocket
	asFile
	unknown
)

// Operation says what a route does, takes and answers. Its role comes from the route table.
type Operation struct {
	summary, note string
	manner        manner
	body, result  reflect.Type
	// bodyMedia and resultMedia are the media types, where they are not JSON.
	bodyMedia, resultMedia string
	parameters             []*openapi3.Parameter
	inWorkspace            bool
}

func newOperation[B, R any](m manner, summary string) Operation {
	return Operation{summary: summary, manner: m, body: reflect.TypeFor[B](), result: reflect.TypeFor[R]()}
}

// Plain describes a route that takes the JSON body B and answers R at once.
func Plain[B, R any](summary string) Operation { return newOperation[B, R](atOnce, summary) }

// Request describes a route that answers with a request's id, or with `Prefer: wait` with the result R.
func Request[B, R any](summary string) Operation { return newOperation[B, R](byRequest, summary) }

// Stream describes a route that answers with a log, which can be followed and resumed.
func Stream[B any](summary string) Operation { return newOperation[B, None](byStream, summary) }

// Socket describes a WebSocket.
func Socket(summary string) Operation { return newOperation[None, None](bySocket, summary) }

// File describes a route that answers with something other than JSON.
func File[B any](media, summary string) Operation {
	o := newOperation[B, None](asFile, summary)
	o.resultMedia = media
	return o
}

// Opaque describes a route whose body and reply we do not know, such as a plugin's.
func Opaque(summary string) Operation { return newOperation[None, None](unknown, summary) }

// MakesRequest reports whether the route answers with a request's id.
func (o Operation) MakesRequest() bool { return o.manner == byRequest || o.manner == byStream }

// Note adds what the summary has no room for, in Markdown.
func (o Operation) Note(text string) Operation {
	o.note = text
	return o
}

// Takes says that the body is not JSON. Without a type of its own, it is bytes.
func (o Operation) Takes(media string) Operation {
	o.bodyMedia = media
	return o
}

// InWorkspace says that the call works in the workspace that its header names.
func (o Operation) InWorkspace() Operation {
	o.inWorkspace = true
	return o
}

// Text adds a query parameter that is a string.
func (o Operation) Text(name, meaning string) Operation {
	return o.query(name, meaning, openapi3.NewStringSchema())
}

// Texts adds one that may be given several times.
func (o Operation) Texts(name, meaning string) Operation {
	return o.query(name, meaning, openapi3.NewArraySchema().WithItems(openapi3.NewStringSchema()))
}

// Count adds one that is a whole number, and not negative.
func (o Operation) Count(name, meaning string) Operation {
	return o.query(name, meaning, openapi3.NewInt64Schema().WithMin(0))
}

// Flag adds one that is true or false.
func (o Operation) Flag(name, meaning string) Operation {
	return o.query(name, meaning, openapi3.NewBoolSchema())
}

// Needs adds one that is a string, and must be given.
func (o Operation) Needs(name, meaning string) Operation {
	o = o.Text(name, meaning)
	o.parameters[len(o.parameters)-1].Required = true
	return o
}

func (o Operation) query(name, meaning string, schema *openapi3.Schema) Operation {
	o.parameters = append(slices.Clip(o.parameters), openapi3.NewQueryParameter(name).WithDescription(meaning).WithSchema(schema))
	return o
}
