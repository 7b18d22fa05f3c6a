{{- range list "install" "upgrade" "rollback" "delete" }}
{{- include "job" (dict "name" (print "pre-" .) "events" (print "pre-" .) "policy" "hook-succeeded" "tag" $.Chart.AppVersion) }}
{{- include "job" (dict "name" (print "post-" .) "events" (print "post-" .) "tag" $.Chart.AppVersion) }}
{{- end }}
{{- /* As a number, 10 comes after 9. */}}
{{- include "job" (dict "name" "a-heavy" "events" "pre-install,pre-upgrade" "weight" 10 "policy" "before-hook-creation") }}
{{- include "job" (dict "name" "b-lighter" "events" "pre-install,pre-upgrade" "weight" 9 "policy" "before-hook-creation,hook-succeeded") }}
{{- /* This one is still there at the upgrade. */}}
{{- include "job" (dict "name" "left-over" "events" "post-install,post-upgrade" "policy" "hook-failed") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: z-first-by-weight
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback,pre-delete
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: hook-succeeded
---
# At equal weights the name decides, so this comes after the Job although its kind comes first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings-of-the-install
  annotations:
    helm.sh/hook: pre-install
data:
  version: {{ .Chart.Version }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dropped-for-its-unknown-event
  annotations:
    helm.sh/hook: crd-install
---
apiVersion: v1
kind: Pod
metadata:
  name: test-{{ randAlphaNum 5 | lower }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  restartPolicy: Never
  containers:
  - {name: main, image: "example.com/test:{{ .Chart.AppVersion }}"}
