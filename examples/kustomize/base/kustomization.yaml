apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: blog
resources:
- blog.yaml
configMapGenerator:
- name: settings
  literals:
  - TITLE=A blog
