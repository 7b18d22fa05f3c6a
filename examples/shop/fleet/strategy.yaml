apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterStagedUpdateStrategy
metadata:
  name: standard
spec:
  stages:
  - name: staging
    labelSelector:
      matchLabels: {env: staging}
    afterStageTasks:
    - type: TimedWait
      waitTime: 5s
  - name: canary
    labelSelector:
      matchLabels: {env: canary}
    afterStageTasks:
    - type: Approval
  - name: production
    labelSelector:
      matchLabels: {env: production}
    maxConcurrency: 25%
