apiVersion: cluster.kubernetes-fleet.io/v1beta1
kind: MemberCluster
metadata:
  name: staging
  labels: {env: staging, region: eu}
---
apiVersion: cluster.kubernetes-fleet.io/v1beta1
kind: MemberCluster
metadata:
  name: production
  labels: {env: production, region: us}
---
# With no strategy, a change rolls out over a quarter of the clusters at a time.
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: site
spec:
  resourceSelectors:
  - {group: fleetwave.dev, version: v1alpha1, kind: HelmChart, name: site}
