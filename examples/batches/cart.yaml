apiVersion: v1
kind: Namespace
metadata:
  name: cart
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  namespace: cart
spec:
  replicas: 10
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      containers:
      - name: cart
        image: example.com/cart:1.0.0
---
apiVersion: v1
kind: Service
metadata:
  name: cart
  namespace: cart
spec:
  selector: {app: cart}
  ports:
  - {port: 80, targetPort: 8080}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: cart
  namespace: cart
spec:
  ingressClassName: nginx
  rules:
  - host: cart.example.com
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service: {name: cart, port: {number: 80}}
