module github.com/ebbtide-dev/ebbtide/tools/cluster-api

go 1.26.8

// Only its CRDs are used. Nothing imports it, so `go mod tidy` would drop this line.
require sigs.k8s.io/cluster-api v1.14.2
