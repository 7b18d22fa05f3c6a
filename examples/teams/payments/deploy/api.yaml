apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: payments
spec:
  replicas: 1
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
      - name: api
        image: registry.example.com/payments/api:1.0.0
---
# The platform says how large each cluster is.
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ResourceOverride
metadata:
  name: api
  namespace: payments
spec:
  resourceSelectors:
  - {group: apps, version: v1, kind: Deployment, name: api}
  policy:
    overrideRules:
    - clusterSelector: {clusterSelectorTerms: []}
      jsonPatchOverrides:
      - op: replace
        path: /spec/replicas
        value: ${MEMBER-CLUSTER-VALUE-replicas}
