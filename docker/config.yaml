# The settings of the API and the workers in compose.yaml; docs/settings.md lists them.
# After a change: docker compose up --detach --force-recreate api worker
api_server:
  log_level: info
# auth:
#   allowed_hosts: [aloft.example.org]
