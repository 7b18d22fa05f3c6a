apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetwave
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetwave
rules:
# RBAC cannot limit a create by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [fleetwave]
  verbs: [get, update, patch]
# The clusters' kubeconfigs.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetwave
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetwave}
subjects:
- {kind: ServiceAccount, name: fleetwave}
