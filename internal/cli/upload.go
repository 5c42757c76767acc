package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

// localPaths lists what the tasks take from this machine, each once and spelled as
// in the file, and checks that it is there.
func localPaths(f *task.File, withMounts bool) ([]string, error) {
	var paths []string
	add := func(field, path string, folderOnly bool) error {
		info, err := os.Stat(expandHome(path))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("%s: %s does not exist; correct the path (a relative one starts at the current directory)", field, path)
		case err != nil:
			return fmt.Errorf("%s: %w; give a path that you can read", field, err)
		case folderOnly && !info.IsDir():
			return fmt.Errorf("%s: %s is not a folder; give a folder, or copy the file with file_mounts", field, path)
		case !slices.Contains(paths, path):
			paths = append(paths, path)
		}
		return nil
	}
	var errs []error
	for _, t := range f.Tasks {
		if t.Workdir != nil && t.Workdir.Path != "" {
			errs = append(errs, add("workdir", t.Workdir.Path, true))
		}
		for _, mount := range t.Mounts {
			for _, source := range mount.LocalSources() {
				if withMounts {
					errs = append(errs, add("file_mounts: "+mount.Dest, source, false))
				}
			}
		}
	}
	return paths, redacted(f, errors.Join(errs...))
}

// redacted is for errors that quote paths, into which secrets are substituted.
func redacted(f *task.File, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(f.Redact(err.Error()))
}

// upload gives the server the paths, and returns their ids. It reads them all
// before it sends any, so that a bad one costs no upload.
func (a *app) upload(ctx context.Context, f *task.File, paths []string) (map[string]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	defer a.hideActivity()
	began := time.Now()
	sources, err := a.scan(ctx, f, paths)
	if err != nil {
		return nil, redacted(f, err)
	}
	var (
		ids              = map[string]string{}
		files, sentFiles int
		sentBytes        int64
	)
	for i, source := range sources {
		var sent, total atomic.Int64
		name := f.Redact(paths[i])
		a.showActivity(func() string { return uploadLabel(name, sent.Load(), total.Load()) })
		upload, err := a.client.Upload(ctx, source, func(n, of int64) { total.Store(of); sent.Store(n) })
		if err != nil {
			return nil, redacted(f, fmt.Errorf("cannot upload %s: %w", name, err))
		}
		ids[paths[i]] = upload.ID
		sentFiles += len(upload.Sent.Entries)
		sentBytes += upload.Sent.Bytes
		for _, entry := range source.Tree.Entries() {
			if entry.Kind == filesync.File {
				files++
			}
		}
	}
	a.mark(rest.MarkDone, fmt.Sprintf("Uploaded %d of %s, %s (%.2fs)", sentFiles, plural(files, "file"), size(sentBytes), time.Since(began).Seconds()))
	return ids, nil
}

func (a *app) scan(ctx context.Context, f *task.File, paths []string) ([]*filesync.Source, error) {
	if err := a.home.Create(); err != nil {
		return nil, err
	}
	options := filesync.ScanOptions{CacheDir: a.home.Path("cache"), Skip: string(a.home)}
	if a.client.Configured() == "" { // we know this server's limit, so need not hash what it will refuse
		settings, err := a.home.Settings()
		if err != nil {
			return nil, err
		}
		options.MaxBytes = int64(settings.APIServer.MaxUploadGB * humanize.GiByte)
	}
	var sources []*filesync.Source
	for _, path := range paths {
		name := f.Redact(path)
		a.showActivity(func() string { return "Reading " + name })
		source, err := filesync.Scan(ctx, expandHome(path), options)
		if err != nil {
			return nil, fmt.Errorf("cannot upload %s: %w", name, err)
		}
		for _, warning := range source.Warnings {
			a.warn("%s", f.Redact(warning))
		}
		sources = append(sources, source)
	}
	return sources, nil
}

func uploadLabel(name string, sent, total int64) string {
	if total == 0 {
		return "Uploading " + name
	}
	// The figures come first, as a narrow terminal cuts the end off.
	return fmt.Sprintf("Uploading %d%%, %s of %s: %s", sent*100/total, size(sent), size(total), name)
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
