# The server fills in roleRef.apiGroup, inside a value that has one owner as a whole.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-view
roleRef: {kind: ClusterRole, name: view, apiGroup: ""}
subjects:
- {kind: ServiceAccount, name: default, apiGroup: ""}
