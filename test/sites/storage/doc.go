// Package storage tests tasks' buckets against a real S3-compatible server, on this machine and on the Kubernetes site.
// Its tests have the build tag sites.
package storage
