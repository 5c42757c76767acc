package domain

import "time"

// A head agent takes a sample every FineStep, and averages those over each CoarseStep.
const (
	FineStep   = 10 * time.Second
	CoarseStep = 5 * time.Minute
	// FineSpan is how much of a cluster's latest time keeps its fine samples.
	FineSpan = time.Hour
)

// Reading is what a cluster's own processes use of one node.
type Reading struct {
	CPUs     float32     `json:"cpus"` // busy ones, on average since the last reading
	MemoryGB float32     `json:"mem"`
	GPU      *GPUReading `json:"gpu,omitempty"` // nil if it has none, or they cannot be read
}

// GPUReading covers all of a node's GPUs.
type GPUReading struct {
	Percent  float32 `json:"busy"` // their mean
	MemoryGB float32 `json:"mem"`  // their sum, as is the next
	TotalGB  float32 `json:"total"`
}

// Sample is a cluster's use over the Seconds that end at Time.
type Sample struct {
	// Number grows with each fine sample. A coarse one has that of the last which it covers.
	Number  int64      `json:"n"`
	Time    int64      `json:"t"` // Unix seconds
	Seconds int64      `json:"s"`
	Nodes   []*Reading `json:"nodes"` // by rank; nil for one that gave none
}

// Samples are a cluster's, oldest first.
type Samples struct {
	Fine   []Sample `json:"fine,omitempty"`
	Coarse []Sample `json:"coarse,omitempty"`
}

// Mean averages the readings of one node. Its zero value is empty.
type Mean struct{ weight, cpus, memory, gpuWeight, busy, gpuMemory, gpuTotal float64 }

// Add counts a reading, unless it is nil, for the seconds that it lasted.
func (m *Mean) Add(r *Reading, seconds int64) {
	if r == nil {
		return
	}
	w := float64(seconds)
	m.weight, m.cpus, m.memory = m.weight+w, m.cpus+w*float64(r.CPUs), m.memory+w*float64(r.MemoryGB)
	if g := r.GPU; g != nil {
		m.gpuWeight, m.busy, m.gpuMemory = m.gpuWeight+w, m.busy+w*float64(g.Percent), m.gpuMemory+w*float64(g.MemoryGB)
		m.gpuTotal = max(m.gpuTotal, float64(g.TotalGB))
	}
}

// Reading returns the mean, or nil if nothing was added.
func (m *Mean) Reading() *Reading {
	if m.weight == 0 {
		return nil
	}
	r := &Reading{CPUs: Rounded(m.cpus / m.weight), MemoryGB: Rounded(m.memory / m.weight)}
	if m.gpuWeight > 0 {
		r.GPU = &GPUReading{Percent: Rounded(m.busy / m.gpuWeight), MemoryGB: Rounded(m.gpuMemory / m.gpuWeight), TotalGB: Rounded(m.gpuTotal)}
	}
	return r
}

// Rounded keeps three decimals of a measure, which is never negative, so that its text is short.
func Rounded(x float64) float32 { return float32(float64(int64(x*1000+0.5)) / 1000) }

// Holding is one spell in which a cluster had nodes.
type Holding struct {
	ClusterID   string
	ExpiredName string // the cluster's name, if it has expired
	Owner       *User
	Workspace   string
	Placement   *Placement // shared among holdings, as is Owner
	Start       time.Time
	End         time.Time // zero while it lasts
}

// ClusterLabel is what a report says of a cluster that has not expired.
type ClusterLabel struct {
	ID, Name string
	Status   ClusterStatus
	JobID    int
}

// Milestones are the times of a cluster's latest launch or start. Each is zero if it has not come, or is not known.
type Milestones struct {
	Requested time.Time
	Placed    time.Time // the site that was tried last was chosen
	Up        time.Time
	Submitted time.Time // its files were in place, and its job recorded; where files are staged, that is before Up
	Started   time.Time // the job's first script
	Running   time.Time // the job's run
	// Ended is when the launch was given up, or its job or its nodes ended.
	Ended time.Time
	// Returned is when the request ended.
	Returned time.Time
	Nodes    []Node
}
