apiVersion: batch/v1
kind: Job
metadata: {name: aloft-setup, namespace: aloft}
spec:
  # A Job cannot be changed. This one goes once it has ended, so that the next apply runs it again.
  ttlSecondsAfterFinished: 300
  backoffLimit: 3
  template:
    metadata:
      labels: {app.kubernetes.io/name: aloft, app.kubernetes.io/component: setup}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: aloftd
          args: [setup]
