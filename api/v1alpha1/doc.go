// Package v1alpha1 holds the types of the ebbtide.dev API.
//
// +kubebuilder:object:generate=true
// +groupName=ebbtide.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate controller-gen object crd paths=.;../../internal/ledger output:crd:dir=../../config/crd

// GroupVersion is the group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: "ebbtide.dev", Version: "v1alpha1"}

// AddToScheme registers the kinds of this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&MaintenanceWindow{}, &MaintenanceWindowList{},
		&NodeRotationPolicy{}, &NodeRotationPolicyList{},
		&NodeRotation{}, &NodeRotationList{},
		&PodCleanupPolicy{}, &PodCleanupPolicyList{},
		&ClusterPodCleanupPolicy{}, &ClusterPodCleanupPolicyList{},
		&DisruptionPause{}, &DisruptionPauseList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
