package temporalserver

import (
	"database/sql/driver"
	"strings"
	_ "unsafe" // for linkname

	"github.com/aloft-run/aloft/internal/prepared"
)

// sqlDrivers is the registry of database/sql. Go keeps its name and type for programs that link to it: go.dev/issue/67401.
//
//go:linkname sqlDrivers database/sql.drivers
var sqlDrivers map[string]driver.Driver

// Temporal has SQLite parse each statement anew, and opens its databases by a driver's name that cannot be set.
// So that name is taken over here, while nothing else can be reading the registry.
func init() { sqlDrivers["sqlite"] = keepingDriver{sqlDrivers["sqlite"]} }

// keepingDriver keeps the statements of Temporal's two files, and leaves any other database to the usual driver.
type keepingDriver struct{ usual driver.Driver }

func (d keepingDriver) Open(dsn string) (driver.Conn, error) {
	path, _, _ := strings.Cut(dsn, "?")
	if strings.HasSuffix(path, "/"+mainFile) || strings.HasSuffix(path, "/"+visibilityFile) {
		return prepared.Driver{Brief: true}.Open(dsn)
	}
	return d.usual.Open(dsn)
}
