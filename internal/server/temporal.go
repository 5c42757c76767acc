package server

import (
	"context"
	"net/http"

	"go.temporal.io/sdk/client"

	"github.com/aloft-run/aloft/internal/metrics/sdkmetrics"
	"github.com/aloft-run/aloft/internal/temporalclient"
	"github.com/aloft-run/aloft/internal/temporalserver"
)

// temporal is the embedded service or an outside one.
type temporal struct {
	client client.Client // nil for the API
	ui     http.Handler
}

func (p *process) openTemporal(ctx context.Context) (err error) {
	outside := p.settings.Temporal
	switch {
	case outside.Address == "" && p.Role == API:
		p.temporal.ui = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "Temporal's web UI needs the setting temporal.address on this server.", http.StatusNotFound)
		})
		return nil
	case outside.Address == "":
		embedded, err := temporalserver.Start(ctx, temporalserver.Options{Dir: p.home.Path("temporal"), Log: p.log, Metrics: sdkmetrics.Handler()})
		if err != nil {
			return err
		}
		p.onStop(embedded.Stop)
		p.temporal = temporal{embedded.Client(), embedded.UI()}
		return nil
	}
	ui, closeUI := temporalserver.OutsideUI(outside)
	p.temporal.ui = ui
	p.onStop(closeUI)
	if p.Role == API {
		return nil
	}
	if p.temporal.client, err = temporalclient.Dial(ctx, outside, temporalclient.Options{Log: p.log, Metrics: sdkmetrics.Handler()}); err == nil {
		p.onStop(p.temporal.client.Close)
	}
	return err
}
