plugins:
  - class: example.Guardrails
    parameters:
      max_gpus: 8
      idle_minutes: 120
