// Package chart tests the Helm chart, the manifests made from it, and the samples.
// HELM names another helm program to test with, such as a Helm 3.
package chart
