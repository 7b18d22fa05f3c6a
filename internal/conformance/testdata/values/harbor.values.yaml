internalTLS:
  enabled: true
