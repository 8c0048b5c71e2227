apiVersion: v2
name: ebbtide
description: Rotates old nodes and deletes finished pods in maintenance windows, within budgets, with a pause.
type: application
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [node-rotation, maintenance-window, pod-cleanup, karpenter, cluster-api]
