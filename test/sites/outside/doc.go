// Package outside tests the use of an outside Temporal, and setting up and moving to outside services.
// Its tests have the build tag sites, and need the servers of test/services.
package outside
