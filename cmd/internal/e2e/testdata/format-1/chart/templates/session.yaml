apiVersion: v1
kind: Secret
metadata:
  name: session
data:
  key: {{ randAlphaNum 16 | b64enc | quote }}
