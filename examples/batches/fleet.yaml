apiVersion: cluster.kubernetes-fleet.io/v1beta1
kind: MemberCluster
metadata:
  name: staging
  labels: {env: staging}
---
apiVersion: cluster.kubernetes-fleet.io/v1beta1
kind: MemberCluster
metadata:
  name: production
  labels: {env: production}
---
# A change rolls out over a quarter of the clusters at a time.
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: cart
spec:
  resourceSelectors:
  - {group: "", version: v1, kind: Namespace, name: cart}
  strategy:
    rollingUpdate:
      # An Ingress has no health, so each cluster is watched this long before the next.
      unavailablePeriodSeconds: 1
