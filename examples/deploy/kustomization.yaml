# Fleetwave itself. docs/install.md shows an overlay that names your image and repository.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fleetwave
resources:
- namespace.yaml
- rbac.yaml
- deployment.yaml
configMapGenerator:
# Every flag is a variable, so `kubectl exec deploy/fleetwave -- fleetwave doctor` has them too.
- name: fleetwave-settings
  literals:
  - FLEETWAVE_LEASE=fleetwave
  - FLEETWAVE_CLUSTER_SECRETS=true
  - FLEETWAVE_LISTEN=:8080
  - FLEETWAVE_LOG_FORMAT=json
  - FLEETWAVE_STOP_FILE=/etc/fleetwave-stop/reason
