identity: ebe6b91b-7467-4c15-a310-f0d600aa8992
objects:
  configmaps/app:
    apiVersion: v1
    data:
      cluster: canary
    kind: ConfigMap
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275076"
        fleetwave.dev/hash: "0c427333ad538ae437d49ae5ce823cd0"
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:17Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:cluster: {}
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:17Z"
      name: app
      namespace: mid-run
      resourceVersion: "685"
      uid: "21aebf73-dcc4-46d6-acfd-8d5c4f53ff4f"
  deployments/web:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      annotations:
        deployment.kubernetes.io/revision: "2"
        fleetwave.dev/grant: "6jdhjz5b/1798275081"
        fleetwave.dev/hash: c3c2d03eb2cdd3b7a6db83fa5da3a8c6
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:18Z"
      generation: 2
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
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
                f:annotations:
                  f:checksum/session: {}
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
        time: "2026-12-26T08:51:22Z"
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
        time: "2026-12-26T08:51:23Z"
      name: web
      namespace: mid-run
      resourceVersion: "767"
      uid: "10849eb0-d739-462c-9df1-d6586c9c8f86"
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
          annotations:
            checksum/session: ace11daa63576072de9edc5e3b6581f364daf060133bacc314762f6c578c1acd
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
      - lastTransitionTime: "2026-12-26T08:51:18Z"
        lastUpdateTime: "2026-12-26T08:51:18Z"
        message: Deployment has minimum availability.
        reason: MinimumReplicasAvailable
        status: "True"
        type: Available
      - lastTransitionTime: "2026-12-26T08:51:18Z"
        lastUpdateTime: "2026-12-26T08:51:23Z"
        message: "ReplicaSet \"web-767cdb8d4b\" has successfully progressed."
        reason: NewReplicaSetAvailable
        status: "True"
        type: Progressing
      observedGeneration: 2
      readyReplicas: 1
      replicas: 1
      updatedReplicas: 1
  jobs/migrate:
    apiVersion: batch/v1
    kind: Job
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275081"
        fleetwave.dev/hash: "57483d2f20f6caf0a75933029649afcb"
        fleetwave.dev/placement: mid-run
        helm.sh/hook: pre-install,pre-upgrade
      creationTimestamp: "2026-12-26T08:51:21Z"
      generation: 1
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: batch/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
              f:helm.sh/hook: {}
            f:labels:
              f:fleetwave.dev/installation: {}
          f:spec:
            f:backoffLimit: {}
            f:template:
              f:spec:
                f:containers:
                  "k:{\"name\":\"main\"}":
                    ".": {}
                    f:image: {}
                    f:name: {}
                f:restartPolicy: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:21Z"
      - apiVersion: batch/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            f:completionTime: {}
            f:conditions: {}
            f:ready: {}
            f:startTime: {}
            f:succeeded: {}
            f:terminating: {}
            f:uncountedTerminatedPods: {}
        manager: kube-controller-manager
        operation: Update
        subresource: status
        time: "2026-12-26T08:51:22Z"
      name: migrate
      namespace: mid-run
      resourceVersion: "747"
      uid: "05f25088-67aa-4a03-b2bf-0f1e1474cc90"
    spec:
      backoffLimit: 0
      completionMode: NonIndexed
      completions: 1
      manualSelector: false
      parallelism: 1
      podReplacementPolicy: TerminatingOrFailed
      selector:
        matchLabels:
          batch.kubernetes.io/controller-uid: "05f25088-67aa-4a03-b2bf-0f1e1474cc90"
      suspend: false
      template:
        metadata:
          labels:
            batch.kubernetes.io/controller-uid: "05f25088-67aa-4a03-b2bf-0f1e1474cc90"
            batch.kubernetes.io/job-name: migrate
            controller-uid: "05f25088-67aa-4a03-b2bf-0f1e1474cc90"
            job-name: migrate
        spec:
          containers:
          - image: migrate:2
            imagePullPolicy: IfNotPresent
            name: main
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
          dnsPolicy: ClusterFirst
          restartPolicy: Never
          schedulerName: default-scheduler
          securityContext: {}
          terminationGracePeriodSeconds: 30
    status:
      completionTime: "2026-12-26T08:51:22Z"
      conditions:
      - lastProbeTime: "2026-12-26T08:51:22Z"
        lastTransitionTime: "2026-12-26T08:51:22Z"
        message: Reached expected number of succeeded pods
        reason: CompletionsReached
        status: "True"
        type: SuccessCriteriaMet
      - lastProbeTime: "2026-12-26T08:51:22Z"
        lastTransitionTime: "2026-12-26T08:51:22Z"
        message: Reached expected number of succeeded pods
        reason: CompletionsReached
        status: "True"
        type: Complete
      ready: 0
      startTime: "2026-12-26T08:51:21Z"
      succeeded: 1
      terminating: 0
      uncountedTerminatedPods: {}
  namespaces/NS:
    apiVersion: v1
    kind: Namespace
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275076"
        fleetwave.dev/hash: "8e3991c381dcbecc2f495754faee8086"
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:17Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
        kubernetes.io/metadata.name: mid-run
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
        time: "2026-12-26T08:51:17Z"
      name: mid-run
      resourceVersion: "682"
      uid: "4e2a003c-1839-4a3f-923e-fe86c8596c3c"
    spec:
      finalizers:
      - kubernetes
    status:
      phase: Active
  secrets/bootstrap:
    apiVersion: v1
    data:
      token: ZXhhbXBsZQ==
    kind: Secret
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275076"
        fleetwave.dev/hash: "98504290ad23ebec4fab7fec02ab0077"
        fleetwave.dev/placement: mid-run
        helm.sh/hook: pre-install
        helm.sh/hook-weight: "-1"
      creationTimestamp: "2026-12-26T08:51:17Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:token: {}
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
              f:helm.sh/hook: {}
              f:helm.sh/hook-weight: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:17Z"
      name: bootstrap
      namespace: mid-run
      resourceVersion: "686"
      uid: b625491f-896f-4f58-8d24-a18d9dbd4a50
    type: Opaque
  secrets/db:
    apiVersion: v1
    data:
      password: ZXhhbXBsZQ==
    kind: Secret
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275076"
        fleetwave.dev/hash: fcd9d7e9606d24485e929b0c8b612e75
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:17Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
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
        time: "2026-12-26T08:51:17Z"
      name: db
      namespace: mid-run
      resourceVersion: "687"
      uid: b97b8f31-202d-4e42-8a19-b5a60027682c
    type: Opaque
  secrets/session:
    apiVersion: v1
    data:
      key: WVBuaDY4ZjNoUm5kOXhsaA==
    kind: Secret
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275076"
        fleetwave.dev/hash: a8bd10a4fe02e8dada8c62ea8861c3e1
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:17Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:key: {}
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:17Z"
      name: session
      namespace: mid-run
      resourceVersion: "684"
      uid: "48458c09-b44b-4e05-aadf-2b569a7ec93c"
    type: Opaque
