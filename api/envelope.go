package api

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// This file holds the oddities of SkyPilot's wire format: JSON inside strings, and
// Python pickles. We write pickles for its client, and never read one.

// pickledNone is None, pickled, in base64.
const pickledNone = "gAROLg=="

// envelope is a request as SkyPilot's client reads it.
type envelope struct {
	rest.Request
	Entrypoint   string `json:"entrypoint"`
	RequestBody  string `json:"request_body"`
	ReturnValue  string `json:"return_value"`
	Error        string `json:"error"`
	PID          *int   `json:"pid"`
	ScheduleType string `json:"schedule_type"`
	ShouldRetry  bool   `json:"should_retry"`
}

// listedEnvelope has neither pickles nor a result, as in /api/status.
func listedEnvelope(r domain.Request) envelope {
	e := envelope{Request: rest.RequestRow(r), RequestBody: "null", ReturnValue: "null", Error: "null", ScheduleType: "short"}
	if r.ClusterID != "" {
		e.ScheduleType = "long"
	}
	return e
}

// sendEnvelope answers /api/get for a finished request.
func sendEnvelope(c echo.Context, r domain.Request) error {
	e := listedEnvelope(r)
	e.Entrypoint, e.RequestBody = pickledNone, pickledNone
	if r.Status != domain.RequestFailed {
		e.ReturnValue = string(resultOf(r))
		return c.JSON(http.StatusOK, e)
	}
	failure, err := json.Marshal(struct {
		*domain.Error
		Object string `json:"object"`
	}{r.Error, pickleError(r.Error)})
	if err != nil {
		return err
	}
	e.Error = string(failure)
	return c.JSON(http.StatusInternalServerError, struct {
		Detail envelope `json:"detail"`
	}{e})
}

func (s *server) sendSkyEnvelope(c echo.Context, r domain.Request) (err error) {
	if r.Error != nil {
		r.Error = skyError(r.Error)
	} else if r.Result != nil {
		if r.Result, err = s.skyResult(c, r); err != nil {
			return err
		}
	}
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store") // it may hold a key
	return sendEnvelope(c, r)
}

func resultOf(r domain.Request) json.RawMessage {
	if r.Result == nil {
		return json.RawMessage("null")
	}
	return r.Result
}

// pickleError writes the dict from which SkyPilot's client rebuilds an exception, in pickle protocol 2.
func pickleError(e *domain.Error) string {
	p := []byte("\x80\x02}(") // version, an empty dict, the mark before its items
	text := func(s string) {
		p = append(binary.LittleEndian.AppendUint32(append(p, 'X'), uint32(len(s))), s...)
	}
	for _, s := range []string{"type", string(e.Kind), "message", e.Message, "stacktrace", "", "args", e.Message} {
		text(s)
	}
	p = append(p, 0x85) // make a tuple of the last value
	text("attributes")
	p = append(p, "}u."...) // an empty dict, set the items, stop
	return base64.StdEncoding.EncodeToString(p)
}

// refuseTask answers /validate for a bad task. SkyPilot's client reads the exception's dict from detail.
func refuseTask(c echo.Context, err error) error {
	type exception struct {
		domain.Error
		Args       []string `json:"args"`
		Attributes struct{} `json:"attributes"`
		Stacktrace string   `json:"stacktrace"`
	}
	failure := &domain.Error{Kind: domain.KindOf(err), Message: err.Error()}
	if fromSky(c) {
		failure = skyError(failure)
	}
	return c.JSON(http.StatusBadRequest, struct {
		Detail exception `json:"detail"`
	}{exception{Error: *failure, Args: []string{failure.Message}}})
}

func versionMismatch(c echo.Context, theirs string) error {
	return c.JSON(http.StatusBadRequest, struct {
		Error   string `json:"error"`
		Message string `json:"message"`
	}{"version_mismatch", fmt.Sprintf("The client speaks API version %.20q, and this server needs %d or later; upgrade the client.", theirs, rest.MinAPIVersion)})
}

func setField[V any](f fields, name string, value V) (err error) {
	f[name], err = json.Marshal(value)
	return err
}

// edit changes a JSON object.
func edit(data json.RawMessage, change func(fields) error) (json.RawMessage, error) {
	var f fields
	if err := json.Unmarshal(data, &f); err != nil || f == nil {
		return data, err
	}
	if err := change(f); err != nil {
		return nil, err
	}
	return json.Marshal(f)
}

// editEach changes each object of a JSON list.
func editEach(data json.RawMessage, change func(fields) error) (json.RawMessage, error) {
	var list []fields
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, err
	}
	for _, f := range list {
		if err := change(f); err != nil {
			return nil, err
		}
	}
	return json.Marshal(list)
}

func (f fields) editEach(name string, change func(fields) error) (err error) {
	f[name], err = editEach(f[name], change)
	return err
}
