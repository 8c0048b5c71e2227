apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
      - {key: kubernetes.io/os, operator: In, values: [linux]}
---
apiVersion: v1
kind: Pod
metadata: {name: wants-a-node}
spec:
  nodeSelector: {karpenter.sh/nodepool: general}
  containers: [{name: main, image: none}]
