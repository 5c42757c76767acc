# Two APIs and two workers, on your own PostgreSQL, Temporal and bucket. docs/deploy.md is the guide.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [namespaces.yaml, rights.yaml, setup.yaml, api.yaml, worker.yaml]

images:
  - {name: aloft, newName: localhost/aloft, newTag: dev}

# These three files are yours to write. A change to any file here replaces the pods.
secretGenerator:
  - {name: aloft-key, namespace: aloft, files: [secret.key]}
  - {name: aloft-services, namespace: aloft, envs: [services.env]}
  - {name: aloft-admin, namespace: aloft, envs: [admin.env]}

configMapGenerator:
  - {name: aloft-config, namespace: aloft, files: [config.yaml]}

patches:
  - path: pod.yaml
    target: {kind: Deployment|Job}
