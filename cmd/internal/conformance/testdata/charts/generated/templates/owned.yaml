{{- /* Charts leave an object alone unless it is absent, or bears their own release's marks. */}}
{{- $names := list "owned" }}
{{- /* Only a real cluster lists its kinds, so this one is in no shared rendering. */}}
{{- if .Capabilities.APIVersions.Has "v1/ConfigMap" }}
{{- $names = append $names "owned-here" }}
{{- end }}
{{- range $name := $names }}
{{- $live := lookup "v1" "ConfigMap" $.Release.Namespace $name }}
{{- $marks := list (dig "metadata" "labels" "app.kubernetes.io/managed-by" "" $live) }}
{{- range list "name" "namespace" }}
{{- $marks = append $marks (dig "metadata" "annotations" (print "meta.helm.sh/release-" .) "" $live) }}
{{- end }}
{{- if or (not $live) (deepEqual $marks (list "Helm" $.Release.Name $.Release.Namespace)) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  version: {{ $.Chart.Version }}
{{- end }}
{{- end }}
