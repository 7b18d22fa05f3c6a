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
apiVersion: fleetwave.dev/v1alpha1
kind: ClusterValues
metadata:
  name: defaults
spec:
  values:
    domain: ${MEMBER-CLUSTER-NAME}.example.com
    replicas: 1
---
apiVersion: fleetwave.dev/v1alpha1
kind: ClusterValues
metadata:
  name: production
spec:
  clusterSelector:
    matchLabels: {env: production}
  priority: 10
  values:
    replicas: 3
