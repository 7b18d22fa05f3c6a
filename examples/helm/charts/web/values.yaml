replicas: 1
host: localhost
cache:
  enabled: false
