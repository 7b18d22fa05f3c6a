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
# With no strategy, a change rolls out over a quarter of the clusters at a time.
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: blog
spec:
  resourceSelectors:
  - {group: "", version: v1, kind: Namespace, name: blog}
