package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const sitesUp = "the test sites, which `make bench` starts for root on Debian"

// withSite runs work with a test site up, if ALOFT_BENCH_SITES names the folder of the sites' scripts.
// A site is up for its own benchmarks alone: even an idle one would slow the others.
func withSite(name string, work func()) error {
	dir := os.Getenv("ALOFT_BENCH_SITES")
	if name == "" || dir == "" {
		work()
		return nil
	}
	script := func(verb string) error {
		if output, err := exec.Command(filepath.Join(dir, name), verb).CombinedOutput(); err != nil {
			return fmt.Errorf("%s %s: %w\n%s", name, verb, err, output)
		}
		return nil
	}
	if err := script("up"); err != nil {
		return err
	}
	work()
	return script("down")
}
