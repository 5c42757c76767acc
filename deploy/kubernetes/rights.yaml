# Only the workers talk to Kubernetes.
apiVersion: v1
kind: ServiceAccount
metadata: {name: aloft-worker, namespace: aloft}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: aloft-worker, namespace: aloft-jobs}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # For better progress messages, for ports and for volumes.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [services, persistentvolumeclaims], verbs: [create, get, list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: aloft-worker, namespace: aloft-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: aloft-worker}
subjects:
  - {kind: ServiceAccount, name: aloft-worker, namespace: aloft}
