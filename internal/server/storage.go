package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/aloft-run/aloft/internal/admin"
	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/uploads"
)

// openStorage opens the store and the blobs, and brings the store into line with the settings.
func (p *process) openStorage(ctx context.Context) (err error) {
	if err := admin.CheckHome(p.home, p.settings); err != nil {
		return err
	}
	where := p.settings.Database
	if _, err := os.Stat(where.KeyFile); p.shared() && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("database.key_file is %s, which is missing; run `aloftd setup` once, and give every process the key that it makes", where.KeyFile)
	}
	if p.key, err = seal.LoadKey(where.KeyFile); err != nil {
		return err
	}
	if p.shared() {
		p.db, err = store.OpenPostgres(ctx, where.URL, p.key)
	} else {
		p.db, err = store.Open(ctx, p.home.Path("aloft.db"), p.key)
	}
	if err != nil {
		return err
	}
	p.onStop(func() { _ = p.db.Close() }) // all is committed
	if p.Role == Both {
		if _, err := admin.LocalAdmin(ctx, p.home, p.db); err != nil {
			return err
		}
	}
	if err := p.db.SetCallbacks(ctx, p.settings.Jobs.CallbackOnServer); err != nil {
		return err
	}
	if err := p.db.DeclareWorkspaces(ctx, p.settings.Workspaces); err != nil {
		return err
	}
	p.db.SetQuotas(p.settings.Limits.Of)
	if p.files, err = blobs.OpenURL(ctx, p.settings.Blobs, p.home.Path("blobs")); err != nil {
		return err
	}
	return blobs.Bind(ctx, p.files, p.db)
}

func (p *process) uploads(db *store.Store) *uploads.Store {
	return uploads.New(p.files, db, uploads.Limits{MaxBytes: int64(p.settings.APIServer.MaxUploadGB * (1 << 30))})
}
