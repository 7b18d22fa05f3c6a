# Each name is a context in the kubeconfig that Fleetwave runs with.
apiVersion: cluster.kubernetes-fleet.io/v1beta1
kind: MemberCluster
metadata:
  name: staging
  labels:
    env: staging
---
apiVersion: cluster.kubernetes-fleet.io/v1beta1
kind: MemberCluster
metadata:
  name: canary
  labels:
    env: canary
---
apiVersion: cluster.kubernetes-fleet.io/v1beta1
kind: MemberCluster
metadata:
  name: production
  labels:
    env: production
