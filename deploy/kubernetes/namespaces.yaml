apiVersion: v1
kind: Namespace
metadata:
  name: aloft
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# For tasks. At this level their images may run as root; Aloft works at the restricted one too.
apiVersion: v1
kind: Namespace
metadata:
  name: aloft-jobs
  labels: {pod-security.kubernetes.io/enforce: baseline}
