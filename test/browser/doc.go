// Package browser tests the dashboard in Chromium, on the built binaries.
package browser
