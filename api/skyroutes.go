package api

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/openapi"
	"github.com/aloft-run/aloft/internal/rest"
)

// skyRoutes are those that only SkyPilot's client needs.
func (t table) skyRoutes() {
	s := t.server
	t.add("POST /upload_v2", users(nothing), s.uploadChunk)
	t.add("GET /upload_v2/blob", users(nothing), s.hasArchive)
	t.add("POST /jobs/download_logs", viewers(aJob), read(s, "sky.jobs.download_logs", s.managedLogFolder))
	t.add("POST /jobs/pool_sync-down-logs", viewers(aWorkerPool), read(s, "sky.jobs.pool_sync_down_logs", s.poolLogFolder))
	t.add("POST /download", viewers(aCluster), bind(s.downloadFolders))
	t.add("GET /users/me/workspace", viewers(nothing), s.ownWorkspace)
	t.add("POST /list_accelerators", viewers(nothing), read(s, "sky.list_accelerators", noCatalogue))
	t.add("POST /list_accelerator_counts", viewers(nothing), read(s, "sky.list_accelerator_counts", noCatalogue))
}

func skyOperations() operations {
	const empty = "Aloft runs on no public cloud, so the result is empty."
	return operations{
		"POST /upload_v2": openapi.Plain[none, rest.ChunkReceipt]("Send a piece of a zip archive that is named by its content").Takes(rawBytes).
			Needs("upload_id", "The `file_mounts_blob_id` of the launch").Count("chunk_index", "Which piece, from 0").Count("total_chunks", "How many there are"),
		"GET /upload_v2/blob":            openapi.Plain[none, rest.ArchiveFound]("Ask whether you have sent an archive").Needs("blob_id", "Its `upload_id`"),
		"POST /jobs/download_logs":       openapi.Request[rest.JobsLogsBody, map[int]string]("Map a managed job's id to the folder of its log, for /download"),
		"POST /jobs/pool_sync-down-logs": openapi.Request[rest.WorkerPoolDownloadBody, string]("Name a folder of a worker pool's logs, for /download"),
		"POST /download":                 openapi.File[rest.DownloadBody]("application/zip", "Download folders of logs"),
		"GET /users/me/workspace":        openapi.Plain[none, rest.OwnWorkspace]("Say which workspace your calls use").Text("requested", "One that you choose"),
		"POST /list_accelerators":        openapi.Request[none, struct{}]("List public clouds' GPUs").Note(empty),
		"POST /list_accelerator_counts":  openapi.Request[none, struct{}]("List public clouds' GPU counts").Note(empty),
	}
}

// noCatalogue is the public clouds' part of `sky show-gpus`.
func noCatalogue(context.Context, domain.User, struct{}) (struct{}, error) { return struct{}{}, nil }

func (s *server) hasArchive(c echo.Context) error {
	has, err := s.Uploads.HasArchive(c.Request().Context(), caller(c).ID, c.QueryParam("blob_id"))
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, rest.ArchiveFound{Exists: has})
}

func (s *server) ownWorkspace(c echo.Context) error {
	open, err := s.listWorkspaces(c.Request().Context(), caller(c), struct{}{})
	if err != nil {
		return err
	}
	reply := rest.OwnWorkspace{Source: "default", Accessible: slices.AppendSeq([]string{}, maps.Keys(open))}
	slices.Sort(reply.Accessible)
	if c.QueryParam("requested") != "" {
		reply.Source = "explicit"
	}
	if w, err := s.workspace(c, c.QueryParam("requested")); domain.KindOf(err) != "" {
		reply.Note = err.Error()
	} else if err != nil {
		return err
	} else {
		reply.Workspace = &w.Name
	}
	return c.JSON(http.StatusOK, reply)
}
