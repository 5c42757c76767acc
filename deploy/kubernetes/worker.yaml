apiVersion: apps/v1
kind: Deployment
metadata: {name: aloft-worker, namespace: aloft}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: worker}
    spec:
      serviceAccountName: aloft-worker
      terminationGracePeriodSeconds: 25
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: worker}
      containers:
        - name: aloftd
          args: [worker, --metrics, "0.0.0.0:9090"]
          env:
            - {name: ALOFT_WORKER_LISTEN, value: "0.0.0.0:46601"}
            - name: ALOFT_WORKER_ADVERTISE
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: peer, containerPort: 46601}
            - {name: metrics, containerPort: 9090}
          # Ten minutes, for a migration.
          startupProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 600}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 3}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: aloft-worker, namespace: aloft}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: worker}
