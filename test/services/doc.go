// Package services starts the outside servers of the production form, for a test or a benchmark. Each
// listens on loopback and keeps its data in a temporary folder. The script install puts their programs in place.
package services
