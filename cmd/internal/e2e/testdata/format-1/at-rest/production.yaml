identity: "62df7b17-b457-4489-9eb7-0fd118efaf16"
objects:
  configmaps/app:
    apiVersion: v1
    data:
      cluster: production
      v: v2
    kind: ConfigMap
    metadata:
      annotations:
        fleetwave.dev/grant: w6qitby6/1798275074
        fleetwave.dev/hash: "8452ab615f3101bc4ff79745dea52231"
        fleetwave.dev/placement: at-rest
      creationTimestamp: "2026-12-26T08:51:12Z"
      labels:
        fleetwave.dev/installation: db9d5e8d09999bb9
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:cluster: {}
            f:v: {}
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:15Z"
      name: app
      namespace: at-rest
      resourceVersion: "644"
      uid: "4c19f3ff-d61a-47b8-bcbc-c0e54dc20b0f"
  deployments/web:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      annotations:
        deployment.kubernetes.io/revision: "2"
        fleetwave.dev/grant: w6qitby6/1798275074
        fleetwave.dev/hash: "815eaabd767ed1e46384083b909cf9b2"
        fleetwave.dev/placement: at-rest
      creationTimestamp: "2026-12-26T08:51:13Z"
      generation: 2
      labels:
        fleetwave.dev/installation: db9d5e8d09999bb9
      managedFields:
      - apiVersion: apps/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
          f:spec:
            f:selector: {}
            f:template:
              f:metadata:
                f:labels:
                  f:app: {}
              f:spec:
                f:containers:
                  "k:{\"name\":\"main\"}":
                    ".": {}
                    f:image: {}
                    f:name: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:15Z"
      - apiVersion: apps/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:deployment.kubernetes.io/revision: {}
          f:status:
            f:availableReplicas: {}
            f:conditions:
              ".": {}
              "k:{\"type\":\"Available\"}":
                ".": {}
                f:lastTransitionTime: {}
                f:lastUpdateTime: {}
                f:message: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              "k:{\"type\":\"Progressing\"}":
                ".": {}
                f:lastTransitionTime: {}
                f:lastUpdateTime: {}
                f:message: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:observedGeneration: {}
            f:readyReplicas: {}
            f:replicas: {}
            f:updatedReplicas: {}
        manager: kube-controller-manager
        operation: Update
        subresource: status
        time: "2026-12-26T08:51:15Z"
      name: web
      namespace: at-rest
      resourceVersion: "673"
      uid: "96fd2ba6-1e31-476f-82c8-3e82c36e0e5c"
    spec:
      progressDeadlineSeconds: 600
      replicas: 1
      revisionHistoryLimit: 10
      selector:
        matchLabels:
          app: web
      strategy:
        rollingUpdate:
          maxSurge: "25%"
          maxUnavailable: "25%"
        type: RollingUpdate
      template:
        metadata:
          labels:
            app: web
        spec:
          containers:
          - image: web:2
            imagePullPolicy: IfNotPresent
            name: main
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
          dnsPolicy: ClusterFirst
          restartPolicy: Always
          schedulerName: default-scheduler
          securityContext: {}
          terminationGracePeriodSeconds: 30
    status:
      availableReplicas: 1
      conditions:
      - lastTransitionTime: "2026-12-26T08:51:13Z"
        lastUpdateTime: "2026-12-26T08:51:13Z"
        message: Deployment has minimum availability.
        reason: MinimumReplicasAvailable
        status: "True"
        type: Available
      - lastTransitionTime: "2026-12-26T08:51:13Z"
        lastUpdateTime: "2026-12-26T08:51:15Z"
        message: "ReplicaSet \"web-75f4f89df7\" has successfully progressed."
        reason: NewReplicaSetAvailable
        status: "True"
        type: Progressing
      observedGeneration: 2
      readyReplicas: 1
      replicas: 1
      updatedReplicas: 1
  namespaces/NS:
    apiVersion: v1
    kind: Namespace
    metadata:
      annotations:
        fleetwave.dev/grant: w6qitby6/1798275072
        fleetwave.dev/hash: d96478ab2069f8862ed193d6866f57c2
        fleetwave.dev/placement: at-rest
      creationTimestamp: "2026-12-26T08:51:12Z"
      labels:
        fleetwave.dev/installation: db9d5e8d09999bb9
        kubernetes.io/metadata.name: at-rest
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:12Z"
      name: at-rest
      resourceVersion: "609"
      uid: "925c5e17-ba74-458c-b93e-f12157b15ba8"
    spec:
      finalizers:
      - kubernetes
    status:
      phase: Active
  secrets/db:
    apiVersion: v1
    data:
      password: ZXhhbXBsZQ==
    kind: Secret
    metadata:
      annotations:
        fleetwave.dev/grant: w6qitby6/1798275072
        fleetwave.dev/hash: "773f13a3fc95b1b1d4d5996b8c00bf68"
        fleetwave.dev/placement: at-rest
      creationTimestamp: "2026-12-26T08:51:12Z"
      labels:
        fleetwave.dev/installation: db9d5e8d09999bb9
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:password: {}
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:12Z"
      name: db
      namespace: at-rest
      resourceVersion: "613"
      uid: "2b35902c-b37a-4d92-9080-288364a19525"
    type: Opaque
