// Package bucket tests logs and uploads in a real S3-compatible server. Its tests have the build tag sites.
package bucket
