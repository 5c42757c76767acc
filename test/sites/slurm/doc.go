// Package slurm tests the Slurm provider and its launcher on the site of
// test/sites/slurm-site. The tests have the build tag sites, and need root.
package slurm
