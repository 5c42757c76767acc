// Package deploy tests what deploy/ and docker/ hold: the archives, the image, the Compose
// file, the systemd units and the Kubernetes manifests. Its tests need the build tag sites.
package deploy
