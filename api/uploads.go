package api

import (
	"bufio"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/rest"
)

// uploadPlan answers a tree with the contents that the server lacks.
func (s *server) uploadPlan(c echo.Context) error {
	tree, err := filesync.DecodeTree(bufio.NewReader(c.Request().Body))
	if err != nil {
		return err
	}
	want, err := s.Uploads.Plan(c.Request().Context(), caller(c).ID, tree)
	if err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderContentType, echo.MIMEOctetStream)
	return want.Encode(c.Response())
}

// uploadTree takes a tree with those contents.
func (s *server) uploadTree(c echo.Context) error {
	body := bufio.NewReader(c.Request().Body)
	tree, want, err := filesync.ReadTransfer(body)
	if err != nil {
		return err
	}
	id, err := s.Uploads.Receive(c.Request().Context(), caller(c).ID, tree, want, body)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, rest.Uploaded{ID: id})
}

// uploadChunk takes a piece of the zip archive that SkyPilot's client sends.
func (s *server) uploadChunk(c echo.Context) error {
	index, err := countParam(c, "chunk_index", 0)
	if err != nil {
		return err
	}
	total, err := countParam(c, "total_chunks", 1)
	if err != nil {
		return err
	}
	missing, err := s.Uploads.PutChunk(c.Request().Context(), caller(c).ID, c.QueryParam("upload_id"), int(index), int(total), c.Request().Body)
	if err != nil {
		return err
	}
	reply := rest.ChunkReceipt{Status: "completed", Missing: missing}
	if len(missing) > 0 {
		reply.Status = "uploading"
	}
	return c.JSON(http.StatusOK, reply)
}
