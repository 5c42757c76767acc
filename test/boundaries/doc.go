// Package boundaries tests that imports point one way, toward the domain types,
// and that each binary links only what it needs. The rules bind product code;
// a _test.go file may import what it likes.
package boundaries
