apiVersion: fleetwave.dev/v1alpha1
kind: GitSource
metadata:
  name: search
spec:
  url: https://git.example.com/teams/search.git
  ref: {branch: main}
  path: deploy
  namespaces: [search]
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: search
spec:
  resourceSelectors:
  - {group: "", version: v1, kind: Namespace, name: search}
  strategy:
    type: External
---
apiVersion: fleetwave.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: search
spec:
  placementName: search
  strategyName: standard
  approvalsFrom: approvals/
