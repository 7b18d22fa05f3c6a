apiVersion: v1
kind: ConfigMap
metadata:
  name: facts
data:
  release: {{ .Release.Name }} in {{ .Release.Namespace }} by {{ .Release.Service }}
  revision: {{ quote .Release.Revision }}
  install: {{ quote .Release.IsInstall }}
  upgrade: {{ quote .Release.IsUpgrade }}
  kubernetes: {{ .Capabilities.KubeVersion.Version }}
  served: {{ .Capabilities.APIVersions.Has "apps/v1/Deployment" | quote }}
  removed: {{ .Capabilities.APIVersions.Has "policy/v1beta1" | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kept
  annotations:
    helm.sh/resource-policy: keep
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: hooks.example.com/v1
kind: Widget
metadata:
  name: one
spec:
  version: {{ .Chart.AppVersion }}
---
apiVersion: v1
kind: Service
metadata:
  name: agent
spec:
  type: LoadBalancer
  selector: {app: agent}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      containers:
      - {name: main, image: "example.com/agent:{{ .Chart.AppVersion }}"}
