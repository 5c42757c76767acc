package api

import (
	"cmp"
	"context"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/usage"
)

const (
	defaultPoints, maxPoints = 240, 2000
	defaultDays, maxDays     = 30, 3660
	daySeconds               = 24 * 60 * 60
	// lastSecond is the start of the year 2200, within the range of a time.Duration.
	lastSecond = 7_258_118_400
)

func (t table) usageRoutes() {
	s := t.server
	t.add("POST "+rest.PathClusterDetail, viewers(aCluster), read(s, "aloft.cluster_detail", s.clusterDetail))
	t.add("POST "+rest.PathClusterUsage, viewers(aCluster), read(s, "aloft.cluster_usage", s.clusterUsage))
	t.add("POST "+rest.PathCostReport, viewers(nothing), bind(s.costReport))
	t.add("POST "+rest.PathCostSummary, viewers(nothing), read(s, "aloft.cost_summary", s.costSummary))
}

func (s *server) clusterDetail(ctx context.Context, user domain.User, ref rest.ClusterRef) (d rest.ClusterDetail, err error) {
	c, err := s.cluster(ctx, user, ref)
	if err != nil {
		return d, err
	}
	m, err := s.Store.Milestones(ctx, c)
	d = rest.ClusterDetail{
		Cluster: rest.Clusters([]domain.Cluster{c}, s.Fleet.Title)[0], JobID: c.JobID, WaitFor: c.Autostop.WaitFor,
		CanStop: c.Placement != nil && s.Fleet.CanStop(*c.Placement) == nil, NodeList: []rest.ClusterNode{}, Phases: usage.Phases(m, time.Now()),
	}
	if a := c.Allocation; a != nil {
		d.SiteHandle, d.Allocation = a.Handle, a.State
	}
	for _, n := range m.Nodes {
		d.NodeList = append(d.NodeList, rest.ClusterNode{Name: n.Name, IP: n.IP, GPUs: append([]string{}, n.GPUs...)})
	}
	return d, err
}

func (s *server) clusterUsage(ctx context.Context, user domain.User, body rest.UsageBody) (u rest.Usage, err error) {
	points := cmp.Or(body.Points, defaultPoints)
	if points < 2 || points > maxPoints {
		return u, invalid("points is %d; ask for 2 to %d", points, maxPoints)
	}
	if body.Seconds < 0 || body.Seconds > maxDays*daySeconds {
		return u, invalid("seconds is %d; say how far to look back, within ten years, or 0 for all", body.Seconds)
	}
	c, err := s.cluster(ctx, user, body.ClusterRef)
	if err != nil {
		return u, err
	}
	p := *cmp.Or(c.Placement, &domain.Placement{})
	if body.Node != nil && (*body.Node < 0 || *body.Node >= p.Nodes) {
		return u, invalid("node is %d, and cluster %s has %d, counted from 0; leave it out for all", *body.Node, c.Name, p.Nodes)
	}
	var since int64
	if body.Seconds > 0 && c.Status == domain.ClusterUp {
		since = time.Now().Unix() - body.Seconds
	}
	samples, err := s.Store.Samples(ctx, c.ID, time.Unix(since, 0))
	if _, last := usage.Span(samples); body.Seconds > 0 && since == 0 {
		since = last - body.Seconds
	}
	u = usage.Series(samples, since, points, body.Node)
	u.Nodes, u.CPUs, u.MemoryGB, u.GPUs = p.Nodes, p.CPUs, p.MemoryGB, p.GPUs
	return u, err
}

func (s *server) costReport(c echo.Context, body rest.CostBody) error {
	if needsPickles(c) {
		return upgradeFor(c, "cost-report")
	}
	summary, err := s.summarize(c.Request().Context(), caller(c), body, usage.Listing{Latest: true})
	rows := summary.Clusters
	if fromSky(c) {
		return answer(s, c, "sky.cost_report", skyCosts(rows), err)
	}
	return answer(s, c, "sky.cost_report", rows, err)
}

func (s *server) costSummary(ctx context.Context, user domain.User, body rest.CostBody) (rest.CostSummary, error) {
	return s.summarize(ctx, user, body, usage.Listing{})
}

// summarize counts what a listing would show the user.
func (s *server) summarize(ctx context.Context, user domain.User, body rest.CostBody, listing usage.Listing) (none rest.CostSummary, err error) {
	now := time.Now()
	since, until, err := costPeriod(body, now)
	if err = cmp.Or(err, checkListed("cluster_names", body.ClusterNames), checkListed("cluster_hashes", body.ClusterHashes)); err != nil {
		return none, err
	}
	if body.Limit < 0 || body.Limit > maxListed {
		return none, invalid("limit is %d; ask for 1 to %d clusters", body.Limit, maxListed)
	}
	shut, err := s.Store.HiddenFrom(ctx, user)
	if err != nil {
		return none, err
	}
	holdings, err := s.Store.Holdings(ctx, store.HoldingFilter{
		Since: since, Until: until, Owner: listedOwner(user, body.AllUsers), Workspace: body.InWorkspace, Hidden: shut,
		Names: body.ClusterNames, IDs: body.ClusterHashes, NoJobs: body.ExcludeManaged,
	})
	if err != nil {
		return none, err
	}
	listing.Limit = cmp.Or(body.Limit, maxListed)
	summary := usage.Summarize(holdings, since, until, now, listing)
	ids := make([]string, len(summary.Clusters))
	for i, row := range summary.Clusters {
		ids[i] = row.ClusterHash
	}
	labels, err := s.Store.ClusterLabels(ctx, ids)
	usage.Label(summary.Clusters, labels)
	return summary, err
}

func costPeriod(body rest.CostBody, now time.Time) (since, until time.Time, err error) {
	end, days := *cmp.Or(body.Until, new(now.Unix()+1)), *cmp.Or(body.Days, new(defaultDays))
	start := *cmp.Or(body.Since, new(end-int64(days)*daySeconds))
	switch {
	case days < 1 || days > maxDays:
		err = invalid("days is %d; give 1 to %d", days, maxDays)
	case body.Days != nil && body.Since != nil:
		err = invalid("both days and since say when the period starts; give one")
	case end < 0 || end > lastSecond || start < -lastSecond || start > lastSecond:
		err = invalid("since and until are seconds since 1970, not milliseconds; give times before the year 2200")
	case start >= end:
		err = invalid("the period ends before it starts; give a since that is before until, which is now by default")
	case end-start > maxDays*daySeconds:
		err = invalid("the period is over %d days; give a later since", maxDays)
	}
	return time.Unix(start, 0), time.Unix(end, 0), err
}
