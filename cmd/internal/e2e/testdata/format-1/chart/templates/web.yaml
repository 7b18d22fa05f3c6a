apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  cluster: {{ .Values.cluster }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        checksum/session: {{ include (print $.Template.BasePath "/session.yaml") . | sha256sum | quote }}
    spec:
      containers:
      - name: main
        image: web:{{ .Values.version }}
