package api

import (
	"archive/zip"
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/openapi"
	"github.com/aloft-run/aloft/internal/rest"
)

// skyRoutes are those that only SkyPilot's client needs.
func (t table) skyRoutes() {
	s := t.server
	t.add("POST /upload_v2", users(nothing), s.uploadChunk)
	t.add("GET /upload_v2/blob", users(nothing), s.hasArchive)
	t.add("POST /jobs/download_logs", viewers(aJob), read(s, "sky.jobs.download_logs", s.managedLogFolder))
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
		"GET /upload_v2/blob":           openapi.Plain[none, rest.ArchiveFound]("Ask whether you have sent an archive").Needs("blob_id", "Its `upload_id`"),
		"POST /jobs/download_logs":      openapi.Request[rest.JobsLogsBody, map[int]string]("Map a managed job's id to the folder of its log, for /download"),
		"POST /download":                openapi.File[rest.DownloadBody]("application/zip", "Download folders of logs"),
		"GET /users/me/workspace":       openapi.Plain[none, rest.OwnWorkspace]("Say which workspace your calls use").Text("requested", "One that you choose"),
		"POST /list_accelerators":       openapi.Request[none, struct{}]("List public clouds' GPUs").Note(empty),
		"POST /list_accelerator_counts": openapi.Request[none, struct{}]("List public clouds' GPU counts").Note(empty),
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

// A log's folder is named as it will be on the client's machine, where it gets the one file run.log.
var (
	jobFolder     = regexp.MustCompile(`^~/sky_logs/([^/]+)/job-(\d{1,9})$`)
	managedFolder = regexp.MustCompile(`^~/sky_logs/managed_jobs/(managed-job|controller)-(\d{1,9})$`)
)

// zipHome stands for ~ in the archive.
const zipHome = "aloft-home"

func (s *server) downloadLogs(c echo.Context, body rest.JobsBody) error {
	paths, err := s.logPaths(c.Request().Context(), caller(c), body)
	if fromSky(c) {
		for id := range paths {
			paths[id] = fmt.Sprintf("~/sky_logs/%s/job-%d", body.ClusterName, id)
		}
	}
	return answer(s, c, "sky.download_logs", paths, err)
}

func (s *server) managedLogFolder(ctx context.Context, user domain.User, body rest.JobsLogsBody) (map[int]string, error) {
	job, err := s.managedJob(ctx, user, body.ManagedRef)
	kind := "managed-job"
	if body.Controller {
		kind = "controller"
	}
	return map[int]string{job.ID: fmt.Sprintf("~/sky_logs/managed_jobs/%s-%d", kind, job.ID)}, err
}

// logIn returns the log that a folder stands for, if the user may read it.
func (s *server) logIn(ctx context.Context, user domain.User, folder string) ([]logs.Part, error) {
	if m := jobFolder.FindStringSubmatch(folder); m != nil {
		id, _ := strconv.Atoi(m[2]) // it has matched
		job, err := s.job(ctx, user, rest.ClusterRef{ClusterName: m[1]}, &id)
		return []logs.Part{{Log: job.Log()}}, err
	}
	m := managedFolder.FindStringSubmatch(folder)
	if m == nil {
		return nil, invalid("%.200q is not a log's folder; take one from /download_logs or /jobs/download_logs", folder)
	}
	id, _ := strconv.Atoi(m[2])
	job, err := s.managedJob(ctx, user, rest.ManagedRef{JobID: &id})
	if err != nil || m[1] == "controller" {
		return []logs.Part{{Log: job.Log()}}, err
	}
	tasks, err := tasksMeant(job, rest.JobsLogsBody{})
	if err != nil {
		return nil, err
	}
	parts, _, err := s.output(ctx, job, tasks, 0)
	return parts, err
}

func (s *server) downloadFolders(c echo.Context, body rest.DownloadBody) (err error) {
	if err := checkListed("folder_paths", body.Folders); err != nil {
		return err
	}
	ctx, texts := c.Request().Context(), make([][]logs.Part, len(body.Folders))
	for i, folder := range body.Folders {
		if texts[i], err = s.logIn(ctx, caller(c), folder); err != nil {
			return err
		}
	}
	c.Response().Header().Set(echo.HeaderContentType, "application/zip")
	c.Response().Header().Set("X-Home-Path", "/"+zipHome)
	archive := zip.NewWriter(c.Response())
	for i, folder := range body.Folders {
		file, err := archive.CreateHeader(&zip.FileHeader{Name: zipHome + strings.TrimPrefix(folder, "~") + "/run.log", Method: zip.Deflate, Modified: time.Now()})
		if err != nil {
			return err
		}
		if _, err := s.Logs.CopyParts(ctx, file, texts[i], 0); err != nil {
			return err
		}
	}
	return archive.Close()
}
