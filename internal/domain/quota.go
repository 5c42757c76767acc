package domain

import "fmt"

// Quota is how much one person may hold at once. A negative limit is none.
type Quota struct {
	GPUs float64
	// Jobs counts the clusters and the managed jobs that have nodes, or are in a site's queue for them.
	Jobs int
}

// NoQuota limits nothing.
var NoQuota = Quota{GPUs: -1, Jobs: -1}

// Usage is what a person holds, with their service accounts, and what they may hold.
type Usage struct {
	Person      User
	Limit, Used Quota
}

// gpuSlack keeps the rounding of shares of a GPU from deciding.
const gpuSlack = 1e-6

// TotalGPUs counts those of all nodes.
func (p Placement) TotalGPUs() float64 { return float64(p.Nodes) * p.GPUs }

// CheckEver refuses a number of GPUs that would be over the limit even if nothing else ran.
func (u Usage) CheckEver(gpus float64) error {
	switch {
	case u.Limit.Jobs == 0:
		return Errorf(ErrUnavailable, "%s has a limit of 0 jobs; ask an admin to raise it", u.Person.Name)
	case u.Limit.GPUs >= 0 && gpus > u.Limit.GPUs+gpuSlack:
		return Errorf(ErrUnavailable, "it needs %s, and %s has a limit of %s; ask for fewer, or have an admin raise it",
			gpuCount(gpus), u.Person.Name, gpuCount(u.Limit.GPUs))
	}
	return nil
}

// CheckRoom refuses what does not fit beside what is held.
func (u Usage) CheckRoom(more Quota) error {
	switch {
	case u.Limit.GPUs >= 0 && more.GPUs > 0 && u.Used.GPUs+more.GPUs > u.Limit.GPUs+gpuSlack:
		return Errorf(ErrUnavailable, "%s has a limit of %s and holds %s, and this needs %s more; see `aloft limits`",
			u.Person.Name, gpuCount(u.Limit.GPUs), Number(u.Used.GPUs), Number(more.GPUs))
	case u.Limit.Jobs >= 0 && more.Jobs > 0 && u.Used.Jobs+more.Jobs > u.Limit.Jobs:
		return Errorf(ErrUnavailable, "%s has a limit of %d on clusters and jobs with nodes, and holds %d; see `aloft limits`",
			u.Person.Name, u.Limit.Jobs, u.Used.Jobs)
	}
	return nil
}

func gpuCount(n float64) string {
	if n == 1 {
		return "1 GPU"
	}
	return fmt.Sprintf("%s GPUs", Number(n))
}
