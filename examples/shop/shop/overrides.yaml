apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ResourceOverride
metadata:
  name: web
  namespace: shop
spec:
  placement:
    name: shop
  resourceSelectors:
  - {group: apps, version: v1, kind: Deployment, name: web}
  policy:
    overrideRules:
    - clusterSelector:
        clusterSelectorTerms:
        - labelSelector:
            matchLabels: {env: staging}
      jsonPatchOverrides:
      - {op: replace, path: /spec/template/spec/containers/0/env/0/value, value: debug}
    - clusterSelector:
        clusterSelectorTerms:
        - labelSelector:
            matchLabels: {env: canary}
      jsonPatchOverrides:
      - {op: replace, path: /spec/replicas, value: 2}
    - clusterSelector:
        clusterSelectorTerms:
        - labelSelector:
            matchLabels: {env: production}
      jsonPatchOverrides:
      - {op: replace, path: /spec/replicas, value: 4}
      - {op: replace, path: /spec/template/spec/containers/0/env/0/value, value: warn}
