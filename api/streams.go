package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

const expiredRequestLog = "This log has expired; the setting api_server.requests_retention_hours says how long a launch's log is kept."

// view is the part of a log that a client asks for.
type view struct {
	follow *bool // nil is true
	tail   int
	offset *int64
}

// streamLog sends one log. When following, it ends once whole says that the log will grow no more.
func (s *server) streamLog(c echo.Context, id domain.LogID, v view, whole func(context.Context) (bool, error)) error {
	return s.stream(c, id, v, func(ctx context.Context) ([]logs.Part, bool, error) {
		last, err := whole(ctx)
		return []logs.Part{{Log: id}}, last, err
	})
}

// stream sends a text, which look lists anew whenever the log topic changes.
func (s *server) stream(c echo.Context, topic domain.LogID, v view, look func(context.Context) (parts []logs.Part, whole bool, err error)) error {
	ctx, reply := c.Request().Context(), c.Response()
	var offset int64
	switch {
	case v.offset != nil && *v.offset < 0:
		return invalid("offset is negative; send the number of bytes that you have")
	case v.offset != nil:
		offset = *v.offset
	case v.tail > 0:
		parts, _, err := look(ctx)
		if err != nil {
			return err
		}
		if offset, err = s.Logs.TailParts(ctx, parts, v.tail); err != nil {
			return err
		}
	}
	reply.Header().Set(echo.HeaderContentType, echo.MIMETextPlainCharsetUTF8)
	reply.Header().Set(echo.HeaderCacheControl, "no-cache, no-transform")
	reply.Header().Set("X-Accel-Buffering", "no")
	reply.Header().Set(rest.HeaderOffset, strconv.FormatInt(offset, 10))
	reply.WriteHeader(http.StatusOK)
	return sendStream(c, func(out flusher) error {
		return s.Store.Await(ctx, store.LogTopic(topic), func() (bool, error) {
			parts, last, err := look(ctx) // asked first, so that nothing is added after the copy
			if err != nil {
				return false, err
			}
			offset, err = s.Logs.CopyParts(ctx, out, parts, offset)
			out.Flush()
			return last || v.follow != nil && !*v.follow, err
		})
	})
}

func (s *server) streamRequestLog(c echo.Context, id string, v view) error {
	return s.streamLog(c, domain.RequestLog(id), v, func(ctx context.Context) (bool, error) {
		r, err := s.Store.Request(ctx, id)
		return r.Status.Finished(), err
	})
}

func (s *server) streamRequest(c echo.Context) error {
	if c.QueryParam("log_path") != "" {
		return domain.Errorf(domain.ErrNotSupported, "log_path: logs are not files here; give a request_id, or for the server's own log run `aloft api logs --server-logs`")
	}
	follow, err := boolParam(c, "follow", true)
	if err != nil {
		return err
	}
	tail, err := countParam(c, "tail", 0)
	if err != nil {
		return err
	}
	v := view{follow: &follow, tail: int(tail)}
	if offset, err := countParam(c, "offset", -1); err != nil {
		return err
	} else if offset >= 0 {
		v.offset = &offset
	}
	r, err := s.requestOrLatest(c.Request().Context(), caller(c), c.QueryParam("request_id"))
	if err != nil {
		return err
	}
	c.Response().Header().Set(rest.HeaderStreamRequestID, cmp.Or(c.QueryParam("request_id"), r.ID))
	if r.Owner.ID == caller(c).ID {
		defer s.Prompts.Attend(r.ID)()
	}
	if follow && !r.Status.Finished() {
		go s.explainWait(c.Request().Context(), r.ID)
	}
	return s.streamRequestLog(c, r.ID, v)
}

func (s *server) requestOrLatest(ctx context.Context, user domain.User, prefix string) (domain.Request, error) {
	if prefix != "" {
		return s.request(ctx, user, prefix)
	}
	found, err := s.requests(ctx, user, store.RequestFilter{Owner: user.ID, Limit: 1})
	if len(found) == 0 {
		return domain.Request{}, cmp.Or[error](err, domain.Errorf(domain.ErrNotFound, "you have made no request yet"))
	}
	return found[0], err
}

func (s *server) streamProvision(c echo.Context, body rest.ProvisionLogsBody) error {
	cluster, err := s.cluster(c.Request().Context(), caller(c), body.ClusterRef)
	if err != nil {
		return err
	}
	if cluster.JobID != 0 {
		return invalid("cluster %q serves managed job %d; use `aloft jobs logs --controller %[2]d`", cluster.Name, cluster.JobID)
	}
	c.Response().Header().Set(rest.HeaderClusterHash, cluster.ID)
	if _, err := s.Store.Request(c.Request().Context(), cluster.LaunchRequest); domain.KindOf(err) == domain.ErrNotFound {
		return s.stream(c, domain.RequestLog(cluster.LaunchRequest), view{}, func(context.Context) ([]logs.Part, bool, error) {
			return []logs.Part{{Line: expiredRequestLog}}, true, nil
		})
	}
	c.Response().Header().Set(rest.HeaderStreamRequestID, cluster.LaunchRequest)
	// SkyPilot's client has these two in the query.
	follow, badFollow := boolParam(c, "follow", body.Follow == nil || *body.Follow)
	if badFollow != nil {
		return badFollow
	}
	if tail, err := strconv.Atoi(c.QueryParam("tail")); err == nil {
		body.Tail = tail
	}
	return s.streamRequestLog(c, cluster.LaunchRequest, view{&follow, body.Tail, body.Offset})
}

func (s *server) streamJob(c echo.Context, body rest.LogsBody) error {
	ctx := c.Request().Context()
	job, err := s.job(ctx, caller(c), body.ClusterRef, body.JobID)
	if err != nil {
		return err
	}
	r, err := newRequest(c, "sky.logs")
	if err != nil {
		return err
	}
	c.Response().Header().Set(rest.HeaderJobID, strconv.Itoa(job.ID))
	c.Response().Header().Set(rest.HeaderClusterHash, job.ClusterID)
	if !prefersWait(c) {
		c.Response().Header().Set(rest.HeaderRequestID, r.ID)
	}
	err = s.streamLog(c, job.Log(), view{body.Follow, body.Tail, body.Offset}, func(ctx context.Context) (bool, error) {
		job, err = s.Store.Job(ctx, job.ClusterID, job.ID)
		return job.Settled(), err
	})
	if err != nil || prefersWait(c) {
		return err
	}
	// The client asks for the exit code only after the stream, so the request need not exist before.
	r.ClusterName, r.Result = body.ClusterName, json.RawMessage(strconv.Itoa(job.Status.ExitCode()))
	if fromSky(c) && !job.Status.Finished() { // it did not follow, and has read all that it asked for
		r.Result = json.RawMessage("0")
	}
	if _, err = s.Store.Admit(ctx, store.Admission{Request: r}); err != nil {
		return err
	}
	return sayFinished(c, job.Status.Finished(), string(job.Status))
}

func (s *server) downloadLog(c echo.Context) error {
	id, err := strconv.Atoi(c.Param("job"))
	if err != nil {
		return echo.ErrNotFound
	}
	job, err := s.job(c.Request().Context(), caller(c), rest.ClusterRef{ClusterHash: c.Param("cluster")}, &id)
	if err != nil {
		return err
	}
	offset, err := countParam(c, "offset", 0)
	if err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderContentDisposition, fmt.Sprintf(`attachment; filename="job-%d.log"`, job.ID))
	return s.streamLog(c, job.Log(), view{offset: &offset}, func(ctx context.Context) (bool, error) {
		job, err = s.Store.Job(ctx, job.ClusterID, job.ID)
		return job.Settled() || !job.Status.Finished(), err // a finished job's last output may be on its way
	})
}
