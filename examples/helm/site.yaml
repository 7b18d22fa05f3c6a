apiVersion: fleetwave.dev/v1alpha1
kind: HelmChart
metadata:
  name: site
spec:
  chart: charts/web
  namespace: site
  values:
    host: ${MEMBER-CLUSTER-LABEL-KEY-region}.example.com
  clusterValues:
  - clusterSelector:
      matchLabels: {env: production}
    valuesFiles: [production.values.yaml]
