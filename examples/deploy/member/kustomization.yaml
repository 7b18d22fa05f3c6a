# The account and the rights that Fleetwave uses on each member cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- account.yaml
- rbac.yaml
