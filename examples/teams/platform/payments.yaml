apiVersion: fleetwave.dev/v1alpha1
kind: GitSource
metadata:
  name: payments
spec:
  url: https://git.example.com/teams/payments.git
  ref: {branch: main}
  path: deploy
  namespaces: [payments]
---
apiVersion: v1
kind: Namespace
metadata:
  name: payments
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: payments
spec:
  resourceSelectors:
  - {group: "", version: v1, kind: Namespace, name: payments}
  strategy:
    type: External
---
apiVersion: fleetwave.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: payments
spec:
  placementName: payments
  strategyName: standard
  approvalsFrom: approvals/
