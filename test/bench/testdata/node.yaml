apiVersion: v1
kind: Node
metadata:
  name: pattern
  labels:
    pool: general
    kubernetes.io/arch: amd64
    kubernetes.io/os: linux
    kubernetes.io/hostname: pattern
    node.kubernetes.io/instance-type: m7i.4xlarge
    topology.kubernetes.io/region: region-1
    topology.kubernetes.io/zone: zone-0
  annotations:
    node.alpha.kubernetes.io/ttl: "0"
    volumes.kubernetes.io/controller-managed-attach-detach: "true"
spec:
  providerID: aws:///zone-0/i-00000000000000000
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110", ephemeral-storage: 100Gi}
  allocatable: {cpu: 15890m, memory: 60Gi, pods: "110", ephemeral-storage: 90Gi}
  addresses: [{type: InternalIP, address: 10.0.0.1}, {type: Hostname, address: pattern}]
  conditions:
  - {type: MemoryPressure, status: "False", reason: KubeletHasSufficientMemory, message: kubelet has sufficient memory available}
  - {type: DiskPressure, status: "False", reason: KubeletHasNoDiskPressure, message: kubelet has no disk pressure}
  - {type: PIDPressure, status: "False", reason: KubeletHasSufficientPID, message: kubelet has sufficient PID available}
  - {type: Ready, status: "True", reason: KubeletReady, message: kubelet is posting ready status}
  nodeInfo:
    architecture: amd64
    bootID: 0b5f6c1e-52a4-4c8e-9f0b-3a1d2e4c5b6a
    containerRuntimeVersion: containerd://2.1.4
    kernelVersion: 6.12.46
    kubeProxyVersion: ""
    kubeletVersion: v1.34.3
    machineID: ec2a1f0c9b8d7e6f5a4b3c2d1e0f9a8b
    operatingSystem: linux
    osImage: Linux
    systemUUID: ec2a1f0c-9b8d-7e6f-5a4b-3c2d1e0f9a8b
  images:
  - {names: ["example.com/shop/service@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08", "example.com/shop/service:1.42.7"], sizeBytes: 91234567}
  - {names: ["example.com/platform/network@sha256:60303ae22b998861bce3b28f33eec1be758a213c86c93c076dbe9f558c11c752", "example.com/platform/network:3.1.0"], sizeBytes: 51234567}
  - {names: ["example.com/platform/logs@sha256:fd61a03af4f77d870fc21e05e7e80678095c92d808cfb3b5c279ee04c74aca13", "example.com/platform/logs:4.0.2"], sizeBytes: 41234567}
