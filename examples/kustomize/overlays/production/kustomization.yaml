apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
metadata:
  annotations:
    fleetwave.dev/cluster-selector: env=production
resources:
- ../../base
replicas:
- {name: blog, count: 3}
