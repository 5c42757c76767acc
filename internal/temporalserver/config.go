package temporalserver

import (
	"errors"
	"fmt"

	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/primitives"

	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

// These are recorded in the database at first boot, and cannot change after it.
const (
	clusterName   = "aloft"
	historyShards = 1 // SQLite has one writer, so more would only queue behind it
)

// serviceConfig returns Temporal's static config. It sets no HTTP, pprof,
// metrics or membership port, which keeps those listeners off.
func serviceConfig(dbs databases, p ports) *config.Config {
	services := map[string]config.Service{}
	for name, port := range p {
		services[string(name)] = config.Service{RPC: config.RPC{BindOnIP: loopback, GRPCPort: port}}
	}
	frontend := p.address(primitives.FrontendService)
	return &config.Config{
		Global:       config.Global{Membership: config.Membership{BroadcastAddress: loopback}},
		Services:     services,
		PublicClient: config.PublicClient{HostPort: frontend},
		Persistence: config.Persistence{
			NumHistoryShards: historyShards,
			DefaultStore:     "main",
			VisibilityStore:  "visibility",
			DataStores: map[string]config.DataStore{
				"main":       {SQL: dbs.main.config()},
				"visibility": {SQL: dbs.visibility.config()},
			},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10,
			MasterClusterName:        clusterName,
			CurrentClusterName:       clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
	}
}

// fixedSettings is dynamic config that does not change while the server runs.
type fixedSettings dynamicconfig.ConfigValueMap

func (s fixedSettings) GetValue(key dynamicconfig.Key) []dynamicconfig.ConstrainedValue {
	return s[key]
}

func loadDynamicConfig() (fixedSettings, error) {
	file := dynamicconfig.LoadYamlFile(temporalconfig.DynamicConfig())
	// Temporal only warns of an unknown key or a wrong type. The file is built
	// in, so either is our mistake and must not pass the tests.
	if err := errors.Join(file.Err(), errors.Join(file.Warnings...)); err != nil {
		return nil, fmt.Errorf("read the built-in dynamicconfig.yaml: %w", err)
	}
	return fixedSettings(file.Map), nil
}
