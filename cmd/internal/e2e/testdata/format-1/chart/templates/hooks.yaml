apiVersion: v1
kind: Secret
metadata:
  name: bootstrap
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-weight: "-1"
stringData:
  token: example
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: migrate:{{ .Values.version }}
