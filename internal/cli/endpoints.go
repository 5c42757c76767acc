package cli

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/rest"
)

// showEndpoints prints where each of a cluster's ports is reached or, given a port, that address alone.
func (a *app) showEndpoints(ctx context.Context, cluster string, port *int) error {
	if err := a.connect(); err != nil {
		return err
	}
	body := rest.EndpointsBody{Cluster: cluster}
	if port != nil {
		body.Port = json.Number(strconv.Itoa(*port))
	}
	found, err := inquire[rest.Endpoints](ctx, a, client.Endpoints, body)
	switch {
	case err != nil:
		return err
	case a.output.json:
		return printJSON(a.console, found)
	case port != nil:
		return a.print("%s", printable(found[*port]))
	case len(found) == 0:
		a.say("The task of cluster %s has no resources.ports; reach any port with `aloft port-forward %[1]s PORT`.", cluster)
	}
	for _, port := range slices.Sorted(maps.Keys(found)) {
		if err := a.print("%d: %s", port, printable(found[port])); err != nil {
			return err
		}
	}
	return nil
}
