# The namespace that Aloft's workflows run in. The embedded server applies this
# file at every boot. `aloftd setup` applies it to an outside Temporal, under
# the name in temporal.namespace.
name: aloft

# How long a finished workflow stays in the web UI. Aloft's own store keeps the
# facts about clusters and jobs, so nothing is lost when a history expires.
retention: 168h

# Search attributes of type Keyword.
keywords:
  - AloftUser
  - AloftCluster
  - AloftJob
  - AloftInfra
