apiVersion: apps/v1
kind: Deployment
metadata: {name: aloft-api, namespace: aloft}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: api}
    spec:
      automountServiceAccountToken: false
      # api_server.drain_seconds and 20 s, with some to spare.
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: api}
      containers:
        - name: aloftd
          args: [api, --host, 0.0.0.0, --port, "46600", --metrics, "0.0.0.0:9090"]
          env:
            - name: ALOFT_INITIAL_ADMIN
              valueFrom: {secretKeyRef: {name: aloft-admin, key: ALOFT_INITIAL_ADMIN}}
          ports:
            - {name: http, containerPort: 46600}
            - {name: metrics, containerPort: 9090}
          # Ten minutes, for a migration.
          startupProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 600}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 3}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: aloft-api, namespace: aloft}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: api}
---
apiVersion: v1
kind: Service
metadata: {name: aloft-api, namespace: aloft}
spec:
  selector: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 46600, targetPort: http}
