// Command aloftd is Aloft's server: the API, a worker, Temporal and its web UI in
// one process. `aloft` starts it when it is needed.
package main

import "github.com/aloft-run/aloft/aloftd"

func main() { aloftd.Main() }
