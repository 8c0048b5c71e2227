# Code generated from charts/ebbtide by `make generate`. DO NOT EDIT.
apiVersion: v1
kind: Namespace
metadata:
  name: ebbtide-system
  labels:
    pod-security.kubernetes.io/warn: restricted
