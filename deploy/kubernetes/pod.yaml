# What the pods of the API, the workers and the setup have in common.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: aloftd
          image: aloft
          envFrom:
            - secretRef: {name: aloft-services}
          env:
            - {name: ALOFT_KEY_FILE, value: /etc/aloft/key/secret.key}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/aloft}
            - {name: config, mountPath: /var/lib/aloft/config.yaml, subPath: config.yaml, readOnly: true}
            - {name: key, mountPath: /etc/aloft/key, readOnly: true}
            - {name: home, mountPath: /home/aloft}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: aloft-config}}
        - {name: key, secret: {secretName: aloft-key, defaultMode: 0440}}
        - {name: state, emptyDir: {}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
