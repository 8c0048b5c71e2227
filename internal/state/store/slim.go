package store

import (
	"bytes"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/ledger"
)

// Most of an object is of no use to a snapshot, and decoding it is most of what a watch costs. So those
// parts are cut from the protobuf before it is decoded. Field numbers never change in the Kubernetes API.

var (
	objectFilter = keepAll(fieldFilters{
		1: metadataFilter,
	})
	// versionFilter is for the metadata that is compared with the snapshot.
	versionFilter = keepOnly(fieldFilters{
		1: keepOnly(fieldFilters{
			1: whole, // name
			3: whole, // namespace
			6: whole, // resourceVersion
		}),
	})
	nodeFilter = keepAll(fieldFilters{
		1: metadataFilter,
		3: keepAll(fieldFilters{ // status
			8: dropped, // images
		}),
	})
	// workloadFilter is for Deployments, ReplicaSets, StatefulSets and ReplicationControllers.
	workloadFilter = keepAll(fieldFilters{
		1: metadataFilter,
		2: keepAll(fieldFilters{ // spec
			3: templateFilter,
		}),
	})
	templateFilter = keepOnly(fieldFilters{
		2: keepOnly(fieldFilters{ // spec
			10: whole, // nodeName
		}),
	})
	jobFilter = keepAll(fieldFilters{
		1: metadataFilter,
		2: dropped, // spec
	})
	podFilter = keepAll(fieldFilters{
		1: metadataFilter,
		2: podSpecFilter,
		3: podStatusFilter,
	})
	metadataFilter = keepAll(fieldFilters{
		12: keepEntries(isReadAnnotation), // annotations
		17: managedFieldsFilter,
	})
	managedFieldsFilter = keepOnly(fieldFilters{
		4: whole, // time
		8: whole, // subresource
	})
	podSpecFilter = keepAll(fieldFilters{
		1:  volumeFilter,    // volumes
		2:  containerFilter, // containers
		20: containerFilter, // initContainers
	})
	volumeFilter = keepOnly(fieldFilters{
		1:                 whole, // name
		volumeSourceField: volumeSourceFilter,
	}).where(hasClaim)
	volumeSourceFilter = keepOnly(fieldFilters{
		claimField:     whole,
		ephemeralField: keepOnly(nil), // Only its presence matters.
	})
	containerFilter = keepOnly(fieldFilters{
		1:  whole,          // name
		6:  whole,          // ports
		8:  requestsFilter, // resources
		24: whole,          // restartPolicy
	})
	requestsFilter = keepOnly(fieldFilters{
		2: whole, // requests
	})
	podStatusFilter = keepAll(fieldFilters{
		2:  keepEntries(isReadCondition), // conditions
		8:  containerStatusFilter,        // containerStatuses
		10: containerStatusFilter,        // initContainerStatuses
	})
	containerStatusFilter = keepOnly(fieldFilters{
		1:  whole,          // name
		2:  whole,          // state
		10: whole,          // allocatedResources
		11: requestsFilter, // resources
	})
)

// The field numbers of a pod's volume, and of its source.
const (
	volumeSourceField = 2
	claimField        = 10
	ephemeralField    = 29
)

func hasClaim(volume []byte) bool {
	source := bytesField(volume, volumeSourceField)
	return bytesField(source, claimField) != nil || bytesField(source, ephemeralField) != nil
}

func isReadCondition(conditionType []byte) bool {
	switch corev1.PodConditionType(conditionType) {
	case corev1.PodInitialized, corev1.PodReadyToStartContainers:
		return false
	}
	return true
}

// readAnnotations has the prefix of every annotation that a snapshot reads.
var readAnnotations = [][]byte{
	[]byte("ebbtide.dev/"),
	[]byte("karpenter.sh/"),
	[]byte("cluster-autoscaler.kubernetes.io/"),
	[]byte("cluster.x-k8s.io/"),
	[]byte(corev1.MirrorPodAnnotationKey),
}

func isReadAnnotation(key []byte) bool {
	return slices.ContainsFunc(readAnnotations, func(prefix []byte) bool { return bytes.HasPrefix(key, prefix) })
}

// trimCustomObject drops metadata that nothing reads from an object that came as JSON, since the
// snapshot keeps Ebbtide's own kinds as they are. The Ledger stays whole, because it is written back.
func trimCustomObject(object client.Object) {
	if _, isLedger := object.(*ledger.Ledger); isLedger {
		return
	}
	annotations := object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !isReadAnnotation([]byte(key)) })
	object.SetAnnotations(annotations)
	object.SetManagedFields(nil)
}
