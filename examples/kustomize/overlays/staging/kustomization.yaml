apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
metadata:
  annotations:
    # Only these clusters get this overlay.
    fleetwave.dev/cluster-selector: env=staging
resources:
- ../../base
images:
- {name: example.com/blog, newTag: 1.1.0}
configMapGenerator:
- name: settings
  namespace: blog
  behavior: merge
  literals:
  - DRAFTS=shown
