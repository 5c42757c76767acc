package api

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/rest"
)

// SkyPilot's client saves logs in two calls: one gives it the name of a folder, and /download that folder as a zip archive.

// A log's folder is named as it will be on the client's machine, where it gets the one file run.log.
var (
	jobFolder     = regexp.MustCompile(`^~/sky_logs/([^/]+)/job-(\d{1,9})$`)
	managedFolder = regexp.MustCompile(`^~/sky_logs/managed_jobs/(managed-job|controller)-(\d{1,9})$`)
	// A pool's has a file for each log, and the client chooses where it goes.
	poolFolder = regexp.MustCompile(`^~/sky_logs/pool/([^/]+)/((?:controller|\d{1,9})(?:,\d{1,9})*)/tail-(\d{1,9})$`)
)

// logFile is a file of such a folder. A tail of 0 is all of it.
type logFile struct {
	name  string
	parts []logs.Part
	tail  int
}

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

func (s *server) poolLogFolder(ctx context.Context, user domain.User, body rest.WorkerPoolDownloadBody) (string, error) {
	pool, err := s.workerPool(ctx, user, body.PoolName)
	if err = cmp.Or(err, checkListed("worker_ids", body.WorkerIDs)); err != nil {
		return "", err
	}
	var chosen []string
	if len(body.Targets) == 0 || slices.Contains(body.Targets, rest.TargetController) {
		chosen = append(chosen, rest.TargetController)
	}
	if len(body.WorkerIDs) == 0 && (len(body.Targets) == 0 || slices.Contains(body.Targets, rest.TargetWorker)) {
		state, err := s.Store.WorkerPoolState(ctx, pool.ID)
		if err != nil {
			return "", err
		}
		for _, w := range state.Workers {
			body.WorkerIDs = append(body.WorkerIDs, w.Number)
		}
	}
	for _, number := range slices.Compact(slices.Sorted(slices.Values(body.WorkerIDs))) {
		if _, err := s.Store.Worker(ctx, pool, number); err != nil {
			return "", err
		}
		chosen = append(chosen, strconv.Itoa(number))
	}
	if len(chosen) == 0 {
		return "", invalid("pool %s has no such log; ask for --controller, or for a worker by its id", pool.Name)
	}
	return fmt.Sprintf("~/sky_logs/pool/%s/%s/tail-%d", pool.Name, strings.Join(chosen, ","), min(max(body.Tail, 0), 999_999_999)), nil
}

// filesIn returns what a folder holds, if the user may read it.
func (s *server) filesIn(ctx context.Context, user domain.User, folder string) ([]logFile, error) {
	m := poolFolder.FindStringSubmatch(folder)
	if m == nil {
		parts, err := s.logIn(ctx, user, folder)
		return []logFile{{name: "run.log", parts: parts}}, err
	}
	chosen := strings.Split(m[2], ",")
	pool, err := s.workerPool(ctx, user, m[1])
	if err = cmp.Or(err, checkListed("the folder", chosen)); err != nil {
		return nil, err
	}
	tail, _ := strconv.Atoi(m[3]) // it has matched
	var files []logFile
	for _, which := range chosen {
		file := logFile{"controller.log", []logs.Part{{Log: pool.Log()}}, tail}
		if which != rest.TargetController {
			number, _ := strconv.Atoi(which)
			w, err := s.Store.Worker(ctx, pool, number)
			if err == nil {
				file.parts, _, err = s.workerLog(ctx, w)
			}
			if err != nil {
				return nil, err
			}
			file.name = fmt.Sprintf("replica_%d.log", w.Number)
		}
		files = append(files, file)
	}
	return files, nil
}

// logIn returns the log that a job's folder stands for, if the user may read it.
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
	ctx, files := c.Request().Context(), make([][]logFile, len(body.Folders))
	for i, folder := range body.Folders {
		if files[i], err = s.filesIn(ctx, caller(c), folder); err != nil {
			return err
		}
	}
	c.Response().Header().Set(echo.HeaderContentType, "application/zip")
	c.Response().Header().Set("X-Home-Path", "/"+zipHome)
	archive := zip.NewWriter(c.Response())
	for i, folder := range body.Folders {
		for _, file := range files[i] {
			if err := s.zipLog(ctx, archive, zipHome+strings.TrimPrefix(folder, "~"), file); err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

func (s *server) zipLog(ctx context.Context, archive *zip.Writer, folder string, file logFile) error {
	w, err := archive.CreateHeader(&zip.FileHeader{Name: folder + "/" + file.name, Method: zip.Deflate, Modified: time.Now()})
	var offset int64
	if err == nil && file.tail > 0 {
		offset, err = s.Logs.TailParts(ctx, file.parts, file.tail)
	}
	if err == nil {
		_, err = s.Logs.CopyParts(ctx, w, file.parts, offset)
	}
	return err
}
