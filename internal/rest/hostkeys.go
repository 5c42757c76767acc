package rest

// The routes of the SSH host keys that the server has recorded.
const (
	PathHostKeys      = "/host_keys"
	PathForgetHostKey = "/host_keys/forget"
)

// HostKey is the key that an SSH host showed first.
type HostKey struct {
	Host        string `json:"host"` // NAME, or [NAME]:PORT
	Key         string `json:"key"`  // as in known_hosts
	Fingerprint string `json:"fingerprint"`
	RecordedAt  int64  `json:"recorded_at"`
}

// ForgetHostKeyBody names the host whose key is to go.
type ForgetHostKeyBody struct {
	Host string `json:"host"`
}
