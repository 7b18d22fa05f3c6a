# Change the image in cart.yaml, and each cluster goes through these steps.
apiVersion: rollouts.kruise.io/v1beta1
kind: Rollout
metadata:
  name: cart
  namespace: cart
spec:
  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: cart}
  strategy:
    canary:
      trafficRoutings:
      - service: cart
        ingress: {name: cart}
      steps:
      - {replicas: 1, traffic: 5%}    # no pause: this step needs an approval
      - {replicas: 50%, traffic: 50%, pause: {duration: 10}}
      - {replicas: 100%}
