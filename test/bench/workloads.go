package main

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	appLabel     = "app.kubernetes.io/name"
	revisionHash = "6d4cf56db6"
	csiDriver    = "disk.csi.example.com"
)

// newPod gives a pod of the app of that number and name.
func (t *templates) newPod(app int, appName string, owner metav1.OwnerReference) *corev1.Pod {
	owner.UID = fixedUID(owner.Kind+"s", app)
	owner.Controller = new(true)
	pod := t.pod.DeepCopy()
	pod.Namespace = namespaceOf(app)
	pod.UID = uuid.NewUUID()
	pod.CreationTimestamp = metav1.NewTime(time.Now().Add(-48 * time.Hour))
	pod.Labels[appLabel] = appName
	pod.OwnerReferences = []metav1.OwnerReference{owner}
	return pod
}

func (t *templates) deploymentPod(app int, suffix string) *corev1.Pod {
	name := fmt.Sprintf("service-%04d", app)
	replicaSet := name + "-" + revisionHash
	pod := t.newPod(app, name, metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: replicaSet})
	pod.Name = replicaSet + "-" + suffix
	pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = revisionHash
	return pod
}

// statefulPod has the labels that the StatefulSet controller gives, and a claim of its own as its last volume.
func (t *templates) statefulPod(app, ordinal int) *corev1.Pod {
	name := fmt.Sprintf("database-%05d", app)
	pod := t.newPod(app, name, metav1.OwnerReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: name})
	pod.Name = fmt.Sprint(name, "-", ordinal)
	pod.Labels[appsv1.StatefulSetRevisionLabel] = name + "-" + revisionHash
	pod.Labels[appsv1.StatefulSetPodNameLabel] = pod.Name
	pod.Labels[appsv1.PodIndexLabel] = strconv.Itoa(ordinal)
	pod.Spec.Hostname = pod.Name
	pod.Spec.Subdomain = name
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-" + pod.Name}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
	return pod
}

// jobPod is the only pod of an indexed Job, with the labels that the Job controller gives.
func (t *templates) jobPod(app int) *corev1.Pod {
	name := fmt.Sprintf("report-%06d-29541600", app)
	pod := t.newPod(app, "report", metav1.OwnerReference{APIVersion: "batch/v1", Kind: "Job", Name: name})
	uid := string(pod.OwnerReferences[0].UID)
	pod.Name = name + "-0-x7k2p"
	pod.Labels[batchv1.JobNameLabel] = name
	pod.Labels["job-name"] = name
	pod.Labels[batchv1.ControllerUidLabel] = uid
	pod.Labels["controller-uid"] = uid
	pod.Labels[batchv1.JobCompletionIndexAnnotation] = "0"
	pod.Finalizers = []string{batchv1.JobTrackingFinalizer}
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return pod
}

// appMeta is for an object that is named after the pod's app.
func appMeta(pod *corev1.Pod) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Labels[appLabel], UID: uuid.NewUUID(), CreationTimestamp: pod.CreationTimestamp, Generation: 1,
	}
}

// ownerMeta is for the pod's controller.
func ownerMeta(pod *corev1.Pod) metav1.ObjectMeta {
	meta := appMeta(pod)
	meta.Name = pod.OwnerReferences[0].Name
	meta.UID = pod.OwnerReferences[0].UID
	return meta
}

func selectorOf(pod *corev1.Pod, label string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{label: pod.Labels[label]}}
}

func templateOf(pod *corev1.Pod) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(pod.Labels)}, Spec: pod.Spec}
	template.Spec.NodeName = ""
	return template
}

// deploymentOf gives the pod's Deployment and ReplicaSet.
func deploymentOf(pod *corev1.Pod) []client.Object {
	replicas := new(int32(deploymentReplicas))
	selector := selectorOf(pod, appLabel)
	deployment := &appsv1.Deployment{
		ObjectMeta: appMeta(pod),
		Spec:       appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: templateOf(pod)},
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: ownerMeta(pod),
		Spec:       appsv1.ReplicaSetSpec{Replicas: replicas, Selector: selector, Template: templateOf(pod)},
	}
	set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	return []client.Object{deployment, set}
}

func statefulSetOf(pod *corev1.Pod) client.Object {
	return &appsv1.StatefulSet{
		ObjectMeta: ownerMeta(pod),
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(statefulSetReplicas)), Selector: selectorOf(pod, appLabel), Template: templateOf(pod)},
	}
}

func jobOf(pod *corev1.Pod) client.Object {
	return &batchv1.Job{
		ObjectMeta: ownerMeta(pod),
		Spec: batchv1.JobSpec{
			Completions:    new(int32(1)),
			CompletionMode: new(batchv1.IndexedCompletion),
			Selector:       selectorOf(pod, batchv1.ControllerUidLabel),
			Template:       templateOf(pod),
		},
		Status: batchv1.JobStatus{Active: 1},
	}
}

func pdbOf(pod *corev1.Pod, replicas int32) client.Object {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: appMeta(pod),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectorOf(pod, appLabel), MaxUnavailable: new(intstr.FromInt32(1))},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: 1, DisruptionsAllowed: 1, CurrentHealthy: replicas, DesiredHealthy: replicas - 1, ExpectedPods: replicas,
		},
	}
}

// volumeOf gives the zonal PersistentVolume of a statefulPod, and its VolumeAttachment.
func volumeOf(pod *corev1.Pod, zone string) []client.Object {
	claim := pod.Spec.Volumes[len(pod.Spec.Volumes)-1].PersistentVolumeClaim.ClaimName
	name := "pvc-" + string(uuid.NewUUID())
	inZone := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: uuid.NewUUID()},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("100Gi")},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			ClaimRef:               &corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: pod.Namespace, Name: claim},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: name}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
			}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
	attachment := &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("csi-%x", sha256.Sum256([]byte(name))), UID: uuid.NewUUID()},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: csiDriver, NodeName: pod.Spec.NodeName, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name},
		},
		Status: storagev1.VolumeAttachmentStatus{Attached: true},
	}
	return []client.Object{volume, attachment}
}
