package cluster

import (
	"strings"

	"github.com/ebbtide-dev/ebbtide/test/toolchain/cache"
)

// RunsOptionalOldSelf reports whether the API server runs a CEL rule with optionalOldSelf when an object is created.
// Of the supported versions only 1.29 does not.
func RunsOptionalOldSelf() bool { return !strings.HasPrefix(cache.KubernetesVersion(), "1.29.") }
