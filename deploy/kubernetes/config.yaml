# The settings of every process; docs/settings.md lists them.
api_server:
  # How long a stopping API goes on serving, while Services and ingresses drop it.
  drain_seconds: 5
# auth:
#   allowed_hosts: [aloft.example.org]
kubernetes:
  # Not the server's own: a task may mount any Secret of its namespace.
  namespace: aloft-jobs
