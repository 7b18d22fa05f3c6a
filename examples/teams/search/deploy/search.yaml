apiVersion: fleetwave.dev/v1alpha1
kind: HelmChart
metadata:
  name: search
  namespace: search
spec:
  chart: ../chart
  values:
    host: search.${MEMBER-CLUSTER-VALUE-domain}
