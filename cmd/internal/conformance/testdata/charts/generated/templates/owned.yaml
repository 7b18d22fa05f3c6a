{{- /* Charts leave an object alone unless it is absent, or bears their own release's marks. */}}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace "owned" }}
{{- $marks := list (dig "metadata" "labels" "app.kubernetes.io/managed-by" "" $live) }}
{{- range list "name" "namespace" }}
{{- $marks = append $marks (dig "metadata" "annotations" (print "meta.helm.sh/release-" .) "" $live) }}
{{- end }}
{{- if or (not $live) (deepEqual $marks (list "Helm" .Release.Name .Release.Namespace)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: owned
data:
  version: {{ .Chart.Version }}
{{- end }}
