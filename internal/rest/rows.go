package rest

import (
	"cmp"
	"net/url"
	"strconv"

	"github.com/aloft-run/aloft/internal/domain"
)

// Clusters returns the rows of /status. title says how to show a kind of infrastructure.
func Clusters(clusters []domain.Cluster, title func(kind string) string) []Cluster {
	rows := make([]Cluster, len(clusters))
	for i, c := range clusters {
		row := Cluster{
			Name: c.Name, Status: c.Status, LaunchedAt: c.LaunchedAt.Unix(), Autostop: -1, ClusterHash: c.ID, ClusterEverUp: c.EverUp,
			UserHash: c.Owner.ID, UserName: c.Owner.Name, Workspace: c.Workspace, LastUse: c.LastUse, LastEvent: c.LastEvent, NodeIPs: []string{},
			Pool: c.Pool.Name,
		}
		if c.Autostop.Enabled {
			row.Autostop, row.ToDown = c.Autostop.IdleMinutes, c.Autostop.Down
		}
		if p := c.Placement; p != nil {
			row.Nodes, row.ResourcesStr, row.ResourcesStrFull = p.Nodes, p.Size(), p.Size()
			row.Cloud, row.Region, row.Infra = title(p.Kind), Region(p.Kind, p.Site), p.Infra()
		}
		if a := c.Allocation; a != nil {
			row.Notice = cmp.Or(a.Notice, a.Reason)
			for _, node := range a.Nodes {
				row.NodeIPs = append(row.NodeIPs, node.IP)
			}
		}
		rows[i] = row
	}
	return rows
}

// Jobs returns the rows of /queue.
func Jobs(jobs []domain.Job) []Job {
	rows := make([]Job, len(jobs))
	for i, j := range jobs {
		rows[i] = Job{
			JobID: j.ID, JobName: j.Name, Username: j.Owner.Name, UserHash: j.Owner.ID, Resources: j.Resources, Status: j.Status,
			SubmittedAt: Seconds(j.SubmittedAt), StartAt: OptionalSeconds(j.StartedAt), EndAt: OptionalSeconds(j.EndedAt),
			LogPath: LogPath(j), ExitCode: j.ExitCode, ExitCodes: j.ExitCodes, Reason: j.Reason,
		}
	}
	return rows
}

// LogPath is the path on the server at which GET serves a job's log.
func LogPath(j domain.Job) string {
	return "/logs/" + url.PathEscape(j.ClusterID) + "/" + strconv.Itoa(j.ID)
}

// RequestRow returns a row of /api/status.
func RequestRow(r domain.Request) Request {
	row := Request{
		RequestID: r.ID, Name: string(r.Name), Status: r.Status, CreatedAt: Seconds(r.CreatedAt), FinishedAt: OptionalSeconds(r.FinishedAt),
		UserID: r.Owner.ID, UserName: r.Owner.Name,
	}
	if r.ClusterName != "" {
		row.ClusterName = &r.ClusterName
	}
	if r.Error != nil {
		row.StatusMsg = &r.Error.Message
	}
	return row
}

// Discreet removes from other people's rows what only they and admins may read: command lines and events.
func Discreet(rows []Cluster, reader string) []Cluster {
	for i := range rows {
		if rows[i].UserHash != reader {
			rows[i].LastUse, rows[i].LastEvent, rows[i].Notice = "", "", ""
		}
	}
	return rows
}
