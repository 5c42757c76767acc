package manual

// The blocks that test/e2e runs.
var (
	Make  = Excerpt{"README.md", "make hello"}
	Local = Excerpt{"README.md", "aloft exec dev"}
)

// The blocks that test/sites runs.
var (
	SlurmConfig = Excerpt{"README.md", "Host hpc"}
	Slurm       = Excerpt{"README.md", "aloft check slurm"}
	Kubernetes  = Excerpt{"README.md", "aloft check k8s"}
	PoolFile    = Excerpt{"README.md", "hosts:"}
	Pool        = Excerpt{"README.md", "aloft ssh up"}
	TeamServer  = Excerpt{"README.md", "aloftd --host"}
	TeamMember  = Excerpt{"README.md", "aloft api login"}

	WalkLaunch      = Excerpt{"docs/walkthrough.md", "aloft jobs launch"}
	WalkScancel     = Excerpt{"docs/walkthrough.md", "scancel"}
	WalkLook        = Excerpt{"docs/walkthrough.md", "aloft jobs events"}
	WalkInclude     = Excerpt{"docs/walkthrough.md", "Include"}
	WalkEditor      = Excerpt{"docs/walkthrough.md", "ssh dev"}
	WalkCertificate = Excerpt{"docs/walkthrough.md", "openssl"}
)
