package cluster

import (
	"strings"

	"github.com/ebbtide-dev/ebbtide/test/toolchain/cache"
)

// RunsOptionalOldSelf reports whether the API server runs a CEL rule with optionalOldSelf when an object is created.
// Of the supported versions only 1.29 does not.
func RunsOptionalOldSelf() bool { return !isOldestSupported() }

// HasAdmissionPolicies reports whether the API server has ValidatingAdmissionPolicy, which came with 1.30.
func HasAdmissionPolicies() bool { return !isOldestSupported() }

func isOldestSupported() bool { return strings.HasPrefix(cache.KubernetesVersion(), "1.29.") }
