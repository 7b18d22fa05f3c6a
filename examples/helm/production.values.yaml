replicas: 3
cache:
  enabled: true
