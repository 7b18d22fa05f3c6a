# Place the namespace "shop", and everything in it, on every cluster.
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: shop
spec:
  resourceSelectors:
  - {group: "", version: v1, kind: Namespace, name: shop}
  policy:
    placementType: PickAll
  strategy:
    type: External
---
# Every change starts a run. The timeout suits the sandbox; real pods need minutes.
apiVersion: fleetwave.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: shop
spec:
  placementName: shop
  strategyName: standard
  timeout: 20s
  onFailure: Rollback
