// Package cli tests the commands of the real binary on the local cluster.
// The golden tests in internal/cli have their exact wording.
package cli
