package domain

// Site is a place where a user can get nodes, as the last check found it.
type Site struct {
	Kind    string
	Name    string // empty for a kind with one site
	Enabled bool
	// NeedsLogin says that its link is down until the user answers a prompt.
	NeedsLogin bool
	Detail     string // what it has, or what is wrong and how to mend it
}

// Capacity is what one node of a site has.
type Capacity struct {
	Site     string
	Node     string
	Zones    []string
	State    string // in the site's words
	CPUs     float64
	MemoryGB float64
	GPUs     []GPUStock
	// Unknown stands, with the site alone, for all the nodes of one that does not show them.
	Unknown bool

	// Only some sites say these.
	IP                     string
	Down                   bool
	FreeCPUs, FreeMemoryGB *float64
}

// UnknownCount is how many GPUs are free where the site does not show that.
const UnknownCount = -1

// GPUStock is a node's GPUs of one model.
type GPUStock struct {
	Name        string // as a task would ask for it
	Total, Free int
}

// Infra is the site as --infra spells it.
func (s Site) Infra() string { return Placement{Kind: s.Kind, Site: s.Name}.Infra() }
