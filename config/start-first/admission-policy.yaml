# Code generated from charts/ebbtide by `make generate`. DO NOT EDIT.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ebbtide-start-first
  labels:
    app.kubernetes.io/instance: ebbtide
    app.kubernetes.io/name: ebbtide
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
  - name: by-ebbtide
    expression: request.userInfo.username == "system:serviceaccount:ebbtide-system:ebbtide"
  variables:
  - {name: hash, expression: '"pod-template-hash"'}
  - {name: letGo, expression: '"ebbtide.dev/let-go"'}
  - {name: ours, expression: '["ebbtide.dev/let-go", "ebbtide.dev/surplus", "controller.kubernetes.io/pod-deletion-cost"]'}
  - {name: labels, expression: "has(object.metadata.labels) ? object.metadata.labels : {}"}
  - {name: oldLabels, expression: "has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"}
  - {name: annotations, expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"}
  - {name: oldAnnotations, expression: "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"}
  - {name: owners, expression: "has(object.metadata.ownerReferences) ? object.metadata.ownerReferences : []"}
  - {name: oldOwners, expression: "has(oldObject.metadata.ownerReferences) ? oldObject.metadata.ownerReferences : []"}
  - {name: hashBefore, expression: 'variables.hash in variables.oldLabels ? variables.oldLabels[variables.hash] : ""'}
  - {name: hashAfter, expression: 'variables.hash in variables.labels ? variables.labels[variables.hash] : ""'}
  - {name: markBefore, expression: 'variables.letGo in variables.oldAnnotations ? variables.oldAnnotations[variables.letGo] : ""'}
  - {name: markAfter, expression: 'variables.letGo in variables.annotations ? variables.annotations[variables.letGo] : ""'}
  - name: letsGo
    expression: >-
      variables.hashBefore != "" && variables.hashAfter == "" &&
      variables.markAfter.endsWith('"hash":"' + variables.hashBefore + '"}') &&
      variables.oldOwners.exists(owner, owner.kind == "ReplicaSet")
  - name: takesBack
    expression: >-
      variables.hashBefore == "" && variables.markAfter == "" &&
      variables.markBefore.endsWith('"hash":"' + variables.hashAfter + '"}')
  validations:
  - message: Ebbtide may not change a pod's spec or finalizers
    expression: object.spec == oldObject.spec && object.metadata.?finalizers == oldObject.metadata.?finalizers
  - message: Ebbtide may change no label but pod-template-hash
    expression: >-
      variables.labels.all(key, key == variables.hash || key in variables.oldLabels) &&
      variables.oldLabels.all(key, key == variables.hash || key in variables.labels && variables.labels[key] == variables.oldLabels[key])
  - message: Ebbtide may change no annotation but its own marks and the deletion cost
    expression: >-
      variables.annotations.all(key, key in variables.ours || key in variables.oldAnnotations) &&
      variables.oldAnnotations.all(key, key in variables.ours || key in variables.annotations && variables.annotations[key] == variables.oldAnnotations[key])
  - message: Ebbtide may only take pod-template-hash off a ReplicaSet's pod while recording its value, or put that value back
    expression: >-
      variables.letsGo || variables.takesBack ||
      variables.hashAfter == variables.hashBefore && (variables.markAfter == variables.markBefore || variables.markAfter == "")
  - message: Ebbtide may change a pod's owners only so that its ReplicaSet stops controlling it
    expression: >-
      variables.owners == variables.oldOwners ||
      variables.letsGo && variables.owners.map(owner, owner.uid) == variables.oldOwners.map(owner, owner.uid) &&
      variables.owners.all(owner, owner in variables.oldOwners ||
        owner.kind == "ReplicaSet" && !owner.controller &&
        variables.oldOwners.exists(old, old.uid == owner.uid && old.apiVersion == owner.apiVersion && old.kind == owner.kind && old.name == owner.name))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ebbtide-start-first
  labels:
    app.kubernetes.io/instance: ebbtide
    app.kubernetes.io/name: ebbtide
spec:
  policyName: ebbtide-start-first
  validationActions: [Deny]
