{{- $live := lookup "v1" "Secret" .Release.Namespace "credentials" }}
{{- $guarded := dig "data" "guarded" "" $live | b64dec | default (randAlphaNum 24) }}
apiVersion: v1
kind: Secret
metadata:
  name: credentials
  labels:
    version: {{ .Chart.Version }}
data:
  guarded: {{ b64enc $guarded }}
stringData:
  url: postgres://app:{{ $guarded }}@db/app?version={{ .Chart.AppVersion }}
  token: {{ .Values.token | default (randAlphaNum 32) | quote }}
  id: {{ uuidv4 }}
  htpasswd: {{ htpasswd .Values.user .Values.password | quote }}
