// Package e2e tests the built binaries from outside, as a user or a script meets
// them. Set ALOFT_TEST_BIN to their folder, or the tests build them first.
package e2e
