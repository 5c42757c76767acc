// Package dashboard holds the web dashboard: one page, and the ES modules and styles
// in web/ that fill it in from the REST API. It has no data and no rights of its own.
package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/aloft-run/aloft/internal/rest"
)

// AssetsPath is followed by a version, and then by a file of web/.
const AssetsPath = rest.PathDashboard + "/assets/"

// policy allows nothing inline and nothing from outside. Trusted Types make a browser refuse to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// styles is all of web/css as one asset, in the order of the files' names.
const styles = "all.css"

var contentTypes = map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}

var (
	//go:embed web
	web embed.FS
	//go:embed page.html
	pageTemplate string
)

type site struct {
	page    []byte
	assets  map[string][]byte // by path in web/
	version string            // changes with any of them
}

// built panics only if what is embedded is broken, which any test of the package shows.
var built = sync.OnceValue(func() site {
	s, err := build()
	if err != nil {
		panic(err)
	}
	return s
})

func build() (site, error) {
	s, digest := site{assets: map[string][]byte{}}, sha256.New()
	var libraries []string
	err := fs.WalkDir(web, "web", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := web.ReadFile(name)
		digest.Write(append([]byte(name), content...))
		switch name = strings.TrimPrefix(name, "web/"); path.Dir(name) {
		case "css":
			name, content = styles, append(s.assets[styles], content...)
		case "lib":
			libraries = append(libraries, name)
		}
		s.assets[name] = content
		return err
	})
	if err != nil {
		return s, err
	}
	s.version = hex.EncodeToString(digest.Sum(nil)[:6])
	var page bytes.Buffer
	err = template.Must(template.New("page").Parse(pageTemplate)).Execute(&page, struct {
		Assets    string
		Libraries []string
	}{AssetsPath + s.version, libraries})
	s.page = page.Bytes()
	return s, err
}

// ServePage answers for any of the dashboard's addresses: its scripts choose what to show.
func ServePage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	// Over plain HTTP, only the Referer shows the server that a GET is its own page's.
	w.Header().Set("Referrer-Policy", "same-origin")
	_, _ = w.Write(built().page) // the browser may be gone
}

// ServeAsset answers for the paths below [AssetsPath].
func ServeAsset(w http.ResponseWriter, r *http.Request) {
	version, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, AssetsPath), "/")
	content, ok := built().assets[name]
	if !ok {
		http.Error(w, "the dashboard has no such file; reload the page", http.StatusNotFound)
		return
	}
	// During an upgrade, a page from one replica may ask another.
	caching := "no-store"
	if version == built().version {
		caching = "max-age=31536000, immutable"
	}
	w.Header().Set("Cache-Control", caching)
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content) // the browser may be gone
}
