package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	defaultWindowLines = 200
	maxWindowLines     = 2000
	maxSearch          = 1000
	// windowPatience is below the idle limit of common proxies.
	windowPatience = 20 * time.Second
)

// logRoutes serve any stretch of any log as lines, for the dashboard's viewer.
func (t table) logRoutes() {
	s := t.server
	t.add("GET /log/job/:job", viewers(aJob), s.serveLog(s.managedLog))
	t.add("GET /log/cluster/:cluster/:job", viewers(aCluster), s.serveLog(s.clusterJobLog))
	t.add("GET /log/provision/:cluster", viewers(aCluster), s.serveLog(s.provisionLog))
	t.add("GET /log/request/:request", viewers(aRequest), s.serveLog(s.requestLog))
}

// logSource is a log that the caller may read.
type logSource struct {
	filename string
	topic    domain.LogID // changes when it does
	look     func(context.Context) (parts []logs.Part, whole bool, err error)
}

func jobParam(c echo.Context) (*int, error) {
	id, err := strconv.Atoi(c.Param("job"))
	if err != nil {
		return nil, domain.Errorf(domain.ErrNotFound, "there is no job %.40q; a job's id is a number", c.Param("job"))
	}
	return &id, nil
}

func (s *server) managedLog(c echo.Context) (logSource, error) {
	id, badID := jobParam(c)
	controller, badController := boolParam(c, "controller", false)
	attempt, badAttempt := countParam(c, "attempt", 0)
	if err := cmp.Or(badID, badController, badAttempt); err != nil {
		return logSource{}, err
	}
	job, err := s.managedJob(c.Request().Context(), caller(c), rest.ManagedRef{JobID: id})
	if err != nil {
		return logSource{}, err
	}
	name, meant := fmt.Sprint("job-", job.ID), rest.JobsLogsBody{Attempt: int(attempt)}
	if task := c.QueryParam("task"); task != "" {
		meant.Task = new(rest.TaskKey(task))
	}
	tasks, err := tasksMeant(job, meant)
	if controller {
		name += "-controller"
	} else if len(tasks) == 1 && len(job.Tasks) > 1 {
		name += fmt.Sprint("-task-", tasks[0])
	}
	if attempt > 0 && !controller {
		name += fmt.Sprint("-attempt-", attempt)
	}
	return logSource{name, job.Log(), func(ctx context.Context) ([]logs.Part, bool, error) {
		job, err := s.Store.ManagedJob(ctx, job.ID)
		if err != nil || controller {
			return []logs.Part{{Log: job.Log()}}, job.State == domain.ScheduleDone, err
		}
		return s.output(ctx, job, tasks, meant.Attempt)
	}}, err
}

func (s *server) clusterJobLog(c echo.Context) (logSource, error) {
	id, err := jobParam(c)
	if err != nil {
		return logSource{}, err
	}
	job, err := s.job(c.Request().Context(), caller(c), rest.ClusterRef{ClusterHash: c.Param("cluster")}, id)
	return logSource{fmt.Sprint("job-", job.ID), job.Log(), func(ctx context.Context) ([]logs.Part, bool, error) {
		now, err := s.Store.Job(ctx, job.ClusterID, job.ID)
		return []logs.Part{{Log: job.Log()}}, now.Settled(), err
	}}, err
}

func (s *server) provisionLog(c echo.Context) (logSource, error) {
	cluster, err := s.cluster(c.Request().Context(), caller(c), rest.ClusterRef{ClusterHash: c.Param("cluster")})
	if err == nil && cluster.JobID != 0 {
		err = invalid("cluster %q serves managed job %d; read /log/job/%[2]d?controller=true", cluster.Name, cluster.JobID)
	}
	return s.logOfRequest("provision", cluster.LaunchRequest), err
}

func (s *server) requestLog(c echo.Context) (logSource, error) {
	r, err := s.request(c.Request().Context(), caller(c), c.Param("request"))
	return s.logOfRequest("request-"+r.ID, r.ID), err
}

func (s *server) logOfRequest(filename, id string) logSource {
	return logSource{filename, domain.RequestLog(id), func(ctx context.Context) ([]logs.Part, bool, error) {
		r, err := s.Store.Request(ctx, id)
		if domain.KindOf(err) == domain.ErrNotFound {
			return []logs.Part{{Line: expiredRequestLog}}, true, nil
		}
		return []logs.Part{{Log: domain.RequestLog(id)}}, r.Status.Finished(), err
	}}
}

// windowQuery is the stretch of a log that a call asks for. Its numbers are -1 if they are not given.
type windowQuery struct {
	from, before, knownSize int64
	lines                   int
	sieve                   *logs.Sieve
	download                bool
}

func readWindowQuery(c echo.Context) (q windowQuery, err error) {
	count := func(name string, otherwise int64) int64 {
		n, bad := countParam(c, name, otherwise)
		err = cmp.Or(err, bad)
		return n
	}
	q.download, err = boolParam(c, "download", false)
	q.from, q.before, q.knownSize = count("from", -1), count("before", -1), count("known_size", -1)
	lines, search := count("limit", defaultWindowLines), c.QueryParam("search")
	var rank *int
	if n := count("rank", -1); n >= 0 {
		rank = new(int(n))
	}
	switch q.lines, q.sieve = int(lines), logs.NewSieve(search, rank); {
	case err != nil:
	case q.from >= 0 && q.before >= 0:
		err = invalid("from and before are both given; send one, or neither for the log's end")
	case lines < 1 || lines > maxWindowLines:
		err = invalid("limit is %d; give from 1 to %d lines", lines, maxWindowLines)
	case len(search) > maxSearch:
		err = invalid("search is %d bytes long; give at most %d", len(search), maxSearch)
	}
	return q, err
}

func (s *server) serveLog(find func(echo.Context) (logSource, error)) echo.HandlerFunc {
	return func(c echo.Context) error {
		ctx := c.Request().Context()
		q, err := readWindowQuery(c)
		if err != nil {
			return err
		}
		source, err := find(c)
		if err != nil {
			return err
		}
		text, whole, err := s.openLog(ctx, source, q.knownSize)
		if err != nil {
			return err
		}
		header := c.Response().Header()
		header.Set(echo.HeaderCacheControl, "no-store")
		if q.download {
			header.Set(echo.HeaderContentType, echo.MIMETextPlainCharsetUTF8)
			header.Set(echo.HeaderContentDisposition, `attachment; filename="`+source.filename+`.log"`)
			header.Set(echo.HeaderContentLength, strconv.FormatInt(text.Size, 10))
			c.Response().WriteHeader(http.StatusOK)
			return text.Copy(ctx, c.Response(), 0, text.Size)
		}
		read, offset := text.Before, int64(math.MaxInt64)
		if q.from >= 0 {
			read, offset = text.After, q.from
		} else if q.before >= 0 {
			offset = q.before
		}
		w, err := read(ctx, offset, q.lines, q.sieve)
		if err != nil {
			return err
		}
		reply := rest.LogWindow{Lines: make([]rest.LogLine, len(w.Lines)), Start: w.Start, End: w.End, Size: text.Size, AtEnd: w.AtEnd, Complete: whole}
		for i, line := range w.Lines {
			reply.Lines[i] = rest.LogLine(line)
		}
		return c.JSON(http.StatusOK, reply)
	}
}

// openLog measures a log. While that has the size which the caller knows and may yet grow, it waits a little.
func (s *server) openLog(ctx context.Context, source logSource, knownSize int64) (text logs.Text, whole bool, err error) {
	measure := func() (changed bool, err error) {
		var parts []logs.Part
		if parts, whole, err = source.look(ctx); err == nil {
			text, err = s.Logs.Open(ctx, parts)
		}
		return whole || text.Size != knownSize, err
	}
	wait, cancel := context.WithTimeout(ctx, windowPatience)
	defer cancel()
	if err = s.Store.Await(wait, store.LogTopic(source.topic), measure); errors.Is(err, context.DeadlineExceeded) {
		_, err = measure()
	}
	return text, whole, err
}
