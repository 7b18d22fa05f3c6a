# Every team's release goes this way. No team can change it, or approve.
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterStagedUpdateStrategy
metadata:
  name: standard
spec:
  stages:
  - name: staging
    labelSelector:
      matchLabels: {env: staging}
  - name: production
    labelSelector:
      matchLabels: {env: production}
    beforeStageTasks:
    - type: Approval
