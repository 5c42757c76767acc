plugins:
  - class: aloft.HTTP
    parameters:
      url: http://127.0.0.1:8700
      secret_file: freeze.secret
