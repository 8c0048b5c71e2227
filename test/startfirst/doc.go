// Package startfirst tests drain.startFirst on the real control plane: that no replica is lost, whatever happens
// while a pod is let go, and that every stop leaves the pods as they were.
package startfirst
